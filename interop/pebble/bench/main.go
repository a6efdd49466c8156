// Command bench is Pebble's side of the benchmark, with the options that cosmos-db gives it.
//
//	bench write DIR   stores the varint-framed keys and values of standard input
//	bench scan DIR    iterates once, and prints the number of records and of IAVL leaves
package main

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/cockroachdb/pebble"
)

func main() {
	switch {
	case len(os.Args) == 3 && os.Args[1] == "write":
		write(os.Args[2])
	case len(os.Args) == 3 && os.Args[1] == "scan":
		scan(os.Args[2])
	default:
		log.Fatal("usage: bench write|scan DIR")
	}
}

func write(dir string) {
	db := get(pebble.Open(dir, &pebble.Options{MaxConcurrentCompactions: func() int { return 3 }}))
	in := bufio.NewReaderSize(os.Stdin, 1<<20)
	take := func() []byte {
		framed := make([]byte, get(binary.ReadUvarint(in)))
		get(io.ReadFull(in, framed))
		return framed
	}
	for done := false; !done; {
		batch := db.NewBatch()
		for batch.Count() < 1000 && !done {
			do(batch.Set(take(), take(), nil))
			_, err := in.Peek(1)
			done = errors.Is(err, io.EOF)
		}
		do(batch.Commit(pebble.NoSync))
	}
	// A node has time between blocks to catch up on its compactions.
	do(db.Flush())
	for db.Metrics().Compact.NumInProgress > 0 {
		time.Sleep(100 * time.Millisecond)
	}
	do(db.Close())
}

// quiet drops what Pebble has to say of each log that it replays.
type quiet struct{ pebble.Logger }

func (quiet) Infof(string, ...any) {}

func scan(dir string) {
	db := get(pebble.Open(dir, &pebble.Options{ReadOnly: true, Logger: quiet{pebble.DefaultLogger}}))
	records, leaves := 0, 0
	all := get(db.NewIter(nil))
	for all.First(); all.Valid(); all.Next() {
		records++
		rest, isTree := bytes.CutPrefix(all.Key(), []byte("s/k:"))
		if isTree && rest[bytes.IndexByte(rest, '/')+1] == 's' && all.Value()[0] == 0 {
			leaves++
		}
	}
	do(all.Close())
	fmt.Println(records, leaves)
}

func do(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func get[T any](value T, err error) T {
	do(err)
	return value
}
