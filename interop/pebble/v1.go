//go:build !v2

package main

import (
	"cmp"

	"github.com/cockroachdb/pebble"
	"github.com/cockroachdb/pebble/bloom"
	"github.com/cockroachdb/pebble/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/sstable"
	"github.com/cockroachdb/pebble/vfs"
)

const oldestFormat, newestFormat = int(pebble.FormatMostCompatible), int(pebble.FormatNewest)

type (
	database   = pebble.DB
	batch      = pebble.Batch
	tableInfo  = pebble.SSTableInfo
	fileSystem = vfs.FS
)

var (
	synced, unsynced = pebble.Sync, pebble.NoSync
	withProperties   = pebble.WithProperties
	disk, clone      = vfs.Default, vfs.Clone
	newMemory        = vfs.NewMem
)

func variants(tuning) map[string]tuning { return nil }

// quiet drops what Pebble has to say of each log that it replays.
type quiet struct{ pebble.Logger }

func (quiet) Infof(string, ...any) {}

func (w *writer) options(fs fileSystem, isReadOnly bool) *pebble.Options {
	comparer := *pebble.DefaultComparer
	comparer.Name = cmp.Or(w.comparer, comparer.Name)
	// Range keys and value blocks need a way to split keys. This one is Pebble 2's default.
	if w.format >= rangeKeys {
		comparer.Split = func(key []byte) int { return len(key) }
	}
	level := pebble.LevelOptions{BlockSize: 512, IndexBlockSize: 1 << 20, TargetFileSize: 8 << 10}
	level.Compression = map[string]pebble.Compression{
		"NoCompression": pebble.NoCompression, "Snappy": pebble.SnappyCompression, "ZSTD": pebble.ZstdCompression,
	}[w.compression]
	if w.twoLevels {
		level.IndexBlockSize = 128
	}
	if w.bloom {
		level.FilterPolicy = bloom.FilterPolicy(10)
	}
	o := &pebble.Options{
		FS:                          fs,
		ReadOnly:                    isReadOnly,
		Comparer:                    &comparer,
		FormatMajorVersion:          pebble.FormatMajorVersion(w.format),
		DisableAutomaticCompactions: true,
		L0StopWritesThreshold:       1000,
		MemTableStopWritesThreshold: 20,
		MaxManifestFileSize:         1,
		Logger:                      quiet{pebble.DefaultLogger},
		Levels:                      []pebble.LevelOptions{level, level},
	}
	o.Experimental.EnableValueBlocks = func() bool { return true }
	if !isReadOnly {
		o.EventListener = &pebble.EventListener{
			TableCreated:    func(info pebble.TableCreateInfo) { w.beforeTable(info.Reason) },
			WALCreated:      func(info pebble.WALCreateInfo) { w.lastLogIsRecycled = info.RecycledFileNum != 0 },
			ManifestCreated: func(pebble.ManifestCreateInfo) { w.manifests++ },
		}
	}
	return o.EnsureDefaults()
}

func (w *writer) openIn(fs fileSystem, isReadOnly bool) *database {
	return get(pebble.Open("db", w.options(fs, isReadOnly)))
}

func (w *writer) compact() { do(w.db.Compact(nil, []byte{0xff}, false)) }

func (w *writer) newTable(path string) *sstable.Writer {
	o := w.options(w.fs, false).MakeWriterOptions(0, w.db.FormatMajorVersion().MaxTableFormat())
	o.Checksum = sstable.ChecksumTypeXXHash64
	if w.ingestsLevelDB() {
		o.TableFormat, o.Checksum = sstable.TableFormatLevelDB, sstable.ChecksumTypeCRC32c
	}
	return sstable.NewWriter(objstorageprovider.NewFileWritable(get(w.fs.Create(path))), o)
}

func (w *writer) ingestFile(path string, excised *span) {
	if excised == nil {
		do(w.db.Ingest([]string{path}))
		return
	}
	get(w.db.IngestAndExcise([]string{path}, nil, pebble.KeyRange{Start: excised.start, End: excised.end}))
}
