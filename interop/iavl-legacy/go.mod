module rowcast/interop/iavl-legacy

go 1.26.8

require (
	github.com/cometbft/cometbft-db v0.7.0
	github.com/cosmos/iavl v0.20.1
	github.com/syndtr/goleveldb v1.0.1-0.20200815110645-5c35d600f0ca
	google.golang.org/protobuf v1.28.1
)

require (
	github.com/cespare/xxhash v1.1.0 // indirect
	github.com/confio/ics23/go v0.9.0 // indirect
	github.com/dgraph-io/badger/v2 v2.2007.4 // indirect
	github.com/dgraph-io/ristretto v0.0.3-0.20200630154024-f66de99634de // indirect
	github.com/dgryski/go-farm v0.0.0-20190423205320-6a90982ecee2 // indirect
	github.com/dustin/go-humanize v1.0.0 // indirect
	github.com/gogo/protobuf v1.3.2 // indirect
	github.com/golang/protobuf v1.5.2 // indirect
	github.com/golang/snappy v0.0.4 // indirect
	github.com/google/btree v1.1.2 // indirect
	github.com/jmhodges/levigo v1.0.0 // indirect
	github.com/klauspost/compress v1.15.9 // indirect
	github.com/pkg/errors v0.9.1 // indirect
	github.com/tecbot/gorocksdb v0.0.0-20191217155057-f0fad39f321c // indirect
	go.etcd.io/bbolt v1.3.6 // indirect
	golang.org/x/crypto v0.4.0 // indirect
	golang.org/x/net v0.4.0 // indirect
	golang.org/x/sys v0.3.0 // indirect
)
