// The Go codec pipe described in ../../README.md.
package main

import (
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
	"google.golang.org/protobuf/proto"

	rowcastcodec "rowcast/examples/codecs/go"
)

type request struct {
	Action, Keyring, Compression string
	// Endpoint selects the SDK's remote codec instead of the example.
	Endpoint string
	Payloads []byte
}

func (r request) codec() (converter.PayloadCodec, error) {
	if r.Endpoint != "" {
		return converter.NewRemotePayloadCodec(converter.RemotePayloadCodecOptions{Endpoint: r.Endpoint}), nil
	}
	return rowcastcodec.New(r.Keyring, r.Compression)
}

func (r request) answer() ([]byte, error) {
	codec, err := r.codec()
	if err != nil {
		return nil, err
	}
	var batch commonpb.Payloads
	if err := proto.Unmarshal(r.Payloads, &batch); err != nil {
		return nil, err
	}
	apply := codec.Decode
	if r.Action == "encode" {
		apply = codec.Encode
	}
	if batch.Payloads, err = apply(batch.Payloads); err != nil {
		return nil, err
	}
	return proto.Marshal(&batch)
}

func main() {
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var r request
		if err := in.Decode(&r); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			log.Fatal(err)
		}
		payloads, err := r.answer()
		reply := map[string]any{"payloads": payloads}
		if err != nil {
			reply = map[string]any{"error": err.Error()}
		}
		if err := out.Encode(reply); err != nil {
			log.Fatal(err)
		}
	}
}
