// Command bench is goleveldb's side of the benchmark.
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

	"github.com/syndtr/goleveldb/leveldb"
	"github.com/syndtr/goleveldb/leveldb/filter"
	"github.com/syndtr/goleveldb/leveldb/opt"

	"rowcast/interop/iavl/internal/must"
	"rowcast/interop/iavl/internal/tuning"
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
	options := &opt.Options{Filter: filter.NewBloomFilter(10), NoSync: true}
	db := must.Get(leveldb.OpenFile(dir, options))
	in := bufio.NewReaderSize(os.Stdin, 1<<20)
	take := func() []byte {
		framed := make([]byte, must.Get(binary.ReadUvarint(in)))
		must.Get(io.ReadFull(in, framed))
		return framed
	}
	for done := false; !done; {
		var batch leveldb.Batch
		for batch.Len() < 1000 && !done {
			batch.Put(take(), take())
			_, err := in.Peek(1)
			done = errors.Is(err, io.EOF)
		}
		must.Do(db.Write(&batch, nil))
	}
	must.Do(db.Close())
	tuning.Settle(dir, options)
}

func scan(dir string) {
	db := must.Get(leveldb.OpenFile(dir, tuning.ReadOnly()))
	records, leaves := 0, 0
	all := db.NewIterator(nil, &opt.ReadOptions{DontFillCache: true})
	for all.Next() {
		records++
		rest, isTree := bytes.CutPrefix(all.Key(), []byte("s/k:"))
		if isTree && rest[bytes.IndexByte(rest, '/')+1] == 's' && all.Value()[0] == 0 {
			leaves++
		}
	}
	must.Do(all.Error())
	fmt.Println(records, leaves)
}
