// The Go worker described in ../../README.md.
package main

import (
	"fmt"
	"log"
	"log/slog"
	"os"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/worker"

	rowcastcodec "rowcast/examples/codecs/go"
)

const queue = "go"

type parcel struct {
	Secret string   `json:"secret"`
	Trail  []string `json:"trail"`
}

func stamp(p parcel) (parcel, error) {
	p.Trail = append(p.Trail, queue)
	return p, nil
}

func main() {
	codec, err := rowcastcodec.New(os.Getenv("KEYRING"), os.Getenv("COMPRESSION"))
	if err != nil {
		log.Fatal(err)
	}
	temporal, err := client.Dial(client.Options{
		HostPort:      os.Getenv("TEMPORAL_ADDRESS"),
		DataConverter: converter.NewCodecDataConverter(converter.GetDefaultDataConverter(), codec),
		Logger:        slog.Default(),
	})
	if err != nil {
		log.Fatal(err)
	}
	defer temporal.Close()

	interrupted := worker.InterruptCh()
	w := worker.New(temporal, queue, worker.Options{DisableWorkflowWorker: true})
	w.RegisterActivityWithOptions(stamp, activity.RegisterOptions{Name: "stamp"})
	if err := w.Start(); err != nil {
		log.Fatal(err)
	}
	defer w.Stop()
	fmt.Println("ready")
	<-interrupted
}
