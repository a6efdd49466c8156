package main

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

func (w *writer) tables() []tableInfo {
	return slices.Concat(get(w.db.SSTables(withProperties()))...)
}

// prove makes sure that the copy in dir has each feature that its tuning allows.
func (w *writer) prove(dir string) {
	has := map[string]bool{
		"a recycled last log": w.lastLogIsRecycled,
		"a later manifest":    w.manifests > 1,
		"several logs":        len(get(filepath.Glob(filepath.Join(dir, "db", "*.log")))) > 1,
	}
	note := func(feature string, isThere bool) { has[feature] = has[feature] || isThere }
	for _, table := range w.tables() {
		p := table.Properties
		note("range deletions", p.NumRangeDeletions > 0)
		note("point deletions", p.NumDeletions > p.NumRangeDeletions)
		note("sized deletions", p.NumSizedDeletions > 0)
		note("range keys", p.NumRangeKeySets > 0)
		note("writes that a snapshot keeps", p.SnapshotPinnedKeys > 0)
		note("value blocks", p.NumValueBlocks > 0)
		note("two levels of index", p.IndexPartitions > 1)
		note("a Bloom filter", p.FilterSize > 0)
		note("a virtual table", table.Virtual)
		note("a global sequence", p.NumEntries > 1 && table.LargestSeqNum > 0 && table.SmallestSeqNum == table.LargestSeqNum)
		note(p.CompressionName, true)
	}
	for _, path := range get(filepath.Glob(filepath.Join(dir, "db", "*.sst"))) {
		// The table of the flush that is held is still empty.
		if file := get(os.ReadFile(path)); len(file) > 0 {
			format, hasXXHash := readFooter(file)
			note(format, true)
			note("xxHash", hasXXHash)
		}
	}
	levels := get(w.db.SSTables())
	note("deep and shallow tables", len(levels[0]) > 1 && len(levels[6]) > 1)

	for feature, isExpected := range map[string]bool{
		"a recycled last log":          true,
		"a later manifest":             true,
		"several logs":                 true,
		"deep and shallow tables":      true,
		"range deletions":              true,
		"point deletions":              true,
		"writes that a snapshot keeps": true,
		"a global sequence":            true,
		w.compression:                  true,
		tableFormat(w.format):          true,
		"LevelDB":                      w.ingestsLevelDB(),
		"xxHash":                       !w.ingestsLevelDB(),
		"sized deletions":              w.format >= sizedDeletes,
		"range keys":                   w.format >= rangeKeys,
		"value blocks":                 w.format >= valueBlocks,
		"a virtual table":              w.format >= virtualTables,
		"two levels of index":          w.twoLevels,
		"a Bloom filter":               w.bloom,
	} {
		hold(has[feature] == isExpected, "%s: has %s: %t", dir, feature, has[feature])
	}
}

// Only the oldest formats take such tables.
func (t tuning) ingestsLevelDB() bool { return t.format == 3 }

func tableFormat(format int) string {
	version := 0
	for _, first := range []int{blockProperties, rangeKeys, valueBlocks, sizedDeletes, columnar, checkedFooter, footerFlags} {
		if format >= first {
			version++
		}
	}
	if version == 0 {
		return "RocksDBv2"
	}
	return fmt.Sprintf("Pebblev%d", version)
}

func readFooter(file []byte) (format string, hasXXHash bool) {
	const xxHash64 = 3
	version := binary.LittleEndian.Uint32(file[len(file)-12:])
	switch binary.LittleEndian.Uint64(file[len(file)-8:]) {
	case 0xdb4775248b80fb57:
		return "LevelDB", false
	case 0x88e241b785f4cff7:
		return fmt.Sprintf("RocksDBv%d", version), file[len(file)-53] == xxHash64
	}
	length := 53 + 4*max(0, int(version)-5)
	return fmt.Sprintf("Pebblev%d", version), file[len(file)-length] == xxHash64
}
