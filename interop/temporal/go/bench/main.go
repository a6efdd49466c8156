// Command bench is the Go SDK's side of the benchmark: its converter, its zlib codec, and AES-GCM.
//
//	bench time KEYRING ORDER.json PAYLOAD   prints the seconds for one encoding and for one decoding
//	bench serve KEYRING                     runs the SDK's codec server, and prints its address
//
// "time" fails unless PAYLOAD holds the order, and replaces it with an encoding of its own.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"reflect"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
	"google.golang.org/protobuf/proto"

	rowcastcodec "rowcast/examples/codecs/go"
)

type order struct {
	ID       string `json:"id"`
	Customer string `json:"customer"`
	Items    []struct {
		SKU      string `json:"sku"`
		Name     string `json:"name"`
		Quantity uint32 `json:"quantity"`
		Cents    uint64 `json:"cents"`
	} `json:"items"`
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func secondsEach(work func()) float64 {
	started, count := time.Now(), 0
	for ; time.Since(started) < 300*time.Millisecond; count++ {
		work()
	}
	return time.Since(started).Seconds() / float64(count)
}

func measure(codecs []converter.PayloadCodec, orderFile, payloadFile string) {
	data := converter.NewCodecDataConverter(converter.GetDefaultDataConverter(), codecs...)
	var wanted, found order
	check(json.Unmarshal(must(os.ReadFile(orderFile)), &wanted))
	payload := &commonpb.Payload{}
	check(proto.Unmarshal(must(os.ReadFile(payloadFile)), payload))
	decoding := secondsEach(func() {
		found = order{}
		check(data.FromPayload(payload, &found))
	})
	if !reflect.DeepEqual(found, wanted) {
		log.Fatal("the payload holds another order")
	}
	encoding := secondsEach(func() { payload = must(data.ToPayload(wanted)) })
	check(os.WriteFile(payloadFile, must(proto.Marshal(payload)), 0o600))
	fmt.Println(encoding, decoding)
}

func main() {
	if len(os.Args) < 3 {
		log.Fatal("usage: bench time KEYRING ORDER.json PAYLOAD | bench serve KEYRING")
	}
	codecs := []converter.PayloadCodec{must(rowcastcodec.New(os.Args[2], "none")), converter.NewZlibCodec(converter.ZlibCodecOptions{})}
	if len(os.Args) == 5 {
		measure(codecs, os.Args[3], os.Args[4])
		return
	}
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	fmt.Fprintf(os.Stderr, "Listening on http://%s\n", listener.Addr())
	check(http.Serve(listener, converter.NewPayloadCodecHTTPHandler(codecs...)))
}
