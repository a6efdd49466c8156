// Package rowcastcodec is a Temporal payload codec that compresses and encrypts as rowcast does,
// under the keys of a rowcast keyring.
package rowcastcodec

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/BurntSushi/toml"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
	"google.golang.org/protobuf/proto"
)

const (
	maxLayers   = 16
	maxInflated = 64 << 20 // for one call, so that many small bombs get no further than a large one
)

// No error names a key id: some applications use the key itself as its id.
type codec struct {
	keys        map[string]cipher.AEAD
	active      string
	compression string
}

// New reads the keyring once. The compression, for writing only, is "none", "zlib" or "gzip".
func New(keyring, compression string) (converter.PayloadCodec, error) {
	if compression != "none" && compression != "zlib" && compression != "gzip" {
		return nil, errors.New("compression must be none, zlib or gzip")
	}
	c := &codec{keys: map[string]cipher.AEAD{}, compression: compression}
	if err := c.readKeyring(keyring); err != nil {
		return nil, fmt.Errorf("keyring %s: %w", keyring, err)
	}
	return c, nil
}

func (c *codec) Encode(payloads []*commonpb.Payload) ([]*commonpb.Payload, error) {
	if proto.Size(&commonpb.Payloads{Payloads: payloads}) > maxInflated {
		return nil, fmt.Errorf("more than %d MiB could not be read back", maxInflated>>20)
	}
	return each(payloads, c.seal)
}

func (c *codec) Decode(payloads []*commonpb.Payload) ([]*commonpb.Payload, error) {
	room := maxInflated
	return each(payloads, func(payload *commonpb.Payload) (*commonpb.Payload, error) { return c.peel(payload, &room) })
}

func each(in []*commonpb.Payload, f func(*commonpb.Payload) (*commonpb.Payload, error)) ([]*commonpb.Payload, error) {
	out := make([]*commonpb.Payload, len(in))
	for i, payload := range in {
		var err error
		if out[i], err = f(payload); err != nil {
			return nil, fmt.Errorf("payload %d: %w", i, err)
		}
	}
	return out, nil
}

func (c *codec) seal(payload *commonpb.Payload) (*commonpb.Payload, error) {
	plain, err := proto.Marshal(payload)
	if err != nil {
		return nil, err
	}
	if c.compression != "none" {
		packed, err := compress(c.compression, plain)
		if err != nil {
			return nil, err
		}
		if len(packed) < len(plain) {
			plain = packed
		}
	}
	return &commonpb.Payload{
		Metadata: map[string][]byte{"encoding": []byte("binary/encrypted"), "encryption-key-id": []byte(c.active)},
		Data:     c.keys[c.active].Seal(nil, nil, plain, nil),
	}, nil
}

// compress returns the serialized compression layer.
func compress(compression string, plain []byte) ([]byte, error) {
	var data bytes.Buffer
	var writer io.WriteCloser = zlib.NewWriter(&data)
	if compression == "gzip" {
		writer = gzip.NewWriter(&data)
	}
	_, err := writer.Write(plain)
	if err = errors.Join(err, writer.Close()); err != nil {
		return nil, err
	}
	return proto.Marshal(&commonpb.Payload{
		Metadata: map[string][]byte{"encoding": []byte("binary/" + compression)},
		Data:     data.Bytes(),
	})
}

func (c *codec) peel(payload *commonpb.Payload, room *int) (*commonpb.Payload, error) {
	for range maxLayers + 1 {
		var inner []byte
		var err error
		switch encoding := string(payload.GetMetadata()["encoding"]); encoding {
		case "binary/encrypted":
			inner, err = c.decrypt(payload)
		case "binary/zlib", "binary/gzip":
			inner, err = inflate(encoding, payload.Data, *room)
			*room -= len(inner)
		case "binary/snappy", "binary/zstd":
			err = fmt.Errorf("%s is not supported: this codec reads zlib and gzip", encoding)
		default:
			return payload, nil
		}
		if err != nil {
			return nil, err
		}
		payload = &commonpb.Payload{}
		if proto.Unmarshal(inner, payload) != nil {
			return nil, errors.New("a layer does not hold a payload")
		}
	}
	return nil, fmt.Errorf("more than %d layers", maxLayers)
}

func (c *codec) decrypt(payload *commonpb.Payload) ([]byte, error) {
	key, ok := c.keys[string(payload.Metadata["encryption-key-id"])]
	if !ok {
		return nil, errors.New("encrypted under a key that is not in the keyring")
	}
	plain, err := key.Open(nil, nil, payload.Data, nil)
	if err != nil {
		return nil, errors.New("cannot decrypt: wrong key or damaged data")
	}
	return plain, nil
}

func inflate(encoding string, data []byte, room int) (plain []byte, err error) {
	var reader io.Reader
	if encoding == "binary/gzip" {
		reader, err = gzip.NewReader(bytes.NewReader(data))
	} else {
		reader, err = zlib.NewReader(bytes.NewReader(data))
	}
	if err == nil {
		plain, err = io.ReadAll(io.LimitReader(reader, int64(room)+1))
	}
	if err != nil {
		return nil, fmt.Errorf("damaged %s data", encoding)
	}
	if len(plain) > room {
		return nil, fmt.Errorf("inflates to more than %d MiB", maxInflated>>20)
	}
	return plain, nil
}

func (c *codec) readKeyring(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	// The parser skips a byte order mark and matches field names in any case.
	var ring struct {
		Format, Active any
		Keys           map[string]map[string]any
		Timeout        int64 `toml:"command_timeout"`
	}
	ring.Timeout = 30
	if toml.Unmarshal(text, &ring) != nil {
		// The parser's own message can quote a key.
		return errors.New("not valid TOML in the shape of a keyring")
	}
	if ring.Format != nil && ring.Format != int64(1) {
		return errors.New("only format 1 is supported")
	}
	if ring.Timeout < 1 || ring.Timeout > 3600 {
		return errors.New("command_timeout must be whole seconds, from 1 to 3600")
	}
	timeout := time.Duration(ring.Timeout) * time.Second
	active, ok := ring.Active.(string)
	if _, found := ring.Keys[active]; !ok || !found {
		return errors.New("active must name one of the keys")
	}
	c.active = active
	for id, source := range ring.Keys {
		if len(source) != 1 {
			return errSource
		}
		for kind, value := range source {
			if c.keys[id], err = readKey(strings.ToLower(kind), value, filepath.Dir(path), timeout); err != nil {
				return err
			}
		}
	}
	return nil
}

var errSource = errors.New("each key needs exactly one of base64, env, file and command")

func readKey(kind string, value any, folder string, timeout time.Duration) (cipher.AEAD, error) {
	text, err := keyText(kind, value, folder, timeout)
	if err != nil {
		return nil, err
	}
	standard := strings.NewReplacer("-", "+", "_", "/", "\ufeff", "").Replace(string(text))
	key, err := base64.RawStdEncoding.DecodeString(strings.TrimSuffix(strings.TrimSpace(standard), "="))
	if err != nil || len(key) != 32 {
		return nil, fmt.Errorf("a key given by %s is not 32 bytes in base64", kind)
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	// Lays out nonce, ciphertext and tag in that order, as every other SDK's codec does.
	return cipher.NewGCMWithRandomNonce(block)
}

func keyText(kind string, value any, folder string, timeout time.Duration) ([]byte, error) {
	text, isText := value.(string)
	words, _ := value.([]any)
	switch {
	case kind == "base64" && isText:
		return []byte(text), nil
	case (kind == "env" || kind == "file") && strings.HasSuffix(text, "="):
		// The errors below would print it.
		return nil, errors.New("a key itself belongs in base64")
	case kind == "env" && isText:
		if key, ok := os.LookupEnv(text); ok {
			return []byte(key), nil
		}
		return nil, fmt.Errorf("the variable %s is not set", text)
	case kind == "file" && isText:
		if !filepath.IsAbs(text) {
			text = filepath.Join(folder, text)
		}
		return os.ReadFile(text)
	case kind == "command" && isText:
		return run([]any{"sh", "-c", text}, folder, timeout)
	case kind == "command" && len(words) > 0:
		return run(words, folder, timeout)
	}
	return nil, errSource
}

func run(words []any, folder string, timeout time.Duration) ([]byte, error) {
	argv := make([]string, len(words))
	for i, word := range words {
		argv[i] = fmt.Sprint(word)
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	command := exec.CommandContext(ctx, argv[0], argv[1:]...)
	command.Dir, command.Stderr = folder, os.Stderr
	// A process that the command started can keep its output open.
	command.WaitDelay = time.Second
	output, err := command.Output()
	if err != nil && ctx.Err() != nil {
		return nil, fmt.Errorf("a key command timed out after %v", timeout)
	}
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return nil, fmt.Errorf("a key command failed: %w", err)
	}
	return output, nil
}
