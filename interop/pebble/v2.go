//go:build v2

package main

import (
	"cmp"
	"context"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/block"
	"github.com/cockroachdb/pebble/v2/vfs"
)

const oldestFormat, newestFormat = int(pebble.FormatMinSupported), int(pebble.FormatNewest)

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

// variants are the tunings that only this release has.
func variants(t tuning) map[string]tuning {
	t.format = newestFormat
	minLZ, blobs, walDir := t, t, t
	minLZ.compression, blobs.keepsValuesInBlobFiles, walDir.walDir = "MinLZ", true, "wal"
	return map[string]tuning{"closed-newest": t, "minlz": minLZ, "blobs": blobs, "wal-dir": walDir}
}

// quiet drops what Pebble has to say of each log that it replays.
type quiet struct{ pebble.Logger }

func (quiet) Infof(string, ...any) {}

func (w *writer) options(fs fileSystem, isReadOnly bool) *pebble.Options {
	comparer := *pebble.DefaultComparer
	comparer.Name = cmp.Or(w.comparer, comparer.Name)
	level := pebble.LevelOptions{BlockSize: 512, IndexBlockSize: 1 << 20}
	level.Compression = func() *block.CompressionProfile { return block.CompressionProfileByName(w.compression) }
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
	}
	o.Levels[0], o.TargetFileSizes[0], o.TargetFileSizes[1] = level, 8<<10, 8<<10
	if w.walDir != "" {
		o.WALDir = pebble.MakeStoreRelativePath(fs, w.walDir)
	}
	o.Experimental.EnableValueBlocks = func() bool { return true }
	o.Experimental.ValueSeparationPolicy = func() pebble.ValueSeparationPolicy {
		return pebble.ValueSeparationPolicy{Enabled: w.keepsValuesInBlobFiles, MinimumSize: 100, MaxBlobReferenceDepth: 10}
	}
	if !isReadOnly {
		o.EventListener = &pebble.EventListener{
			TableCreated:    func(info pebble.TableCreateInfo) { w.beforeTable(info.Reason) },
			WALCreated:      func(info pebble.WALCreateInfo) { w.lastLogIsRecycled = info.RecycledFileNum != 0 },
			ManifestCreated: func(pebble.ManifestCreateInfo) { w.manifests++ },
		}
	}
	o.EnsureDefaults()
	return o
}

func (w *writer) openIn(fs fileSystem, isReadOnly bool) *database {
	return get(pebble.Open("db", w.options(fs, isReadOnly)))
}

func (w *writer) compact() { do(w.db.Compact(context.Background(), nil, []byte{0xff}, false)) }

func (w *writer) newTable(path string) *sstable.Writer {
	o := w.options(w.fs, false).MakeWriterOptions(0, w.db.TableFormat())
	o.Checksum = block.ChecksumTypeXXHash64
	file := get(w.fs.Create(path, vfs.WriteCategoryUnspecified))
	return sstable.NewWriter(objstorageprovider.NewFileWritable(file), o)
}

func (w *writer) ingestFile(path string, excised *span) {
	if excised == nil {
		do(w.db.Ingest(context.Background(), []string{path}))
		return
	}
	keys := pebble.KeyRange{Start: excised.start, End: excised.end}
	get(w.db.IngestAndExcise(context.Background(), []string{path}, nil, nil, keys))
}
