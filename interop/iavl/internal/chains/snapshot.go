package chains

import (
	"archive/tar"
	"compress/gzip"
	"os"
	"path/filepath"
	"strconv"

	"cosmossdk.io/log"
	"cosmossdk.io/store/snapshots"
	"cosmossdk.io/store/snapshots/types"
	dbm "github.com/cosmos/cosmos-db"

	"rowcast/interop/iavl/internal/must"
)

// snapshotDir is an open data/snapshots directory.
type snapshotDir struct {
	metadata dbm.DB
	store    *snapshots.Store
}

func (h home) openSnapshots(backend dbm.BackendType) snapshotDir {
	dir := filepath.Join(h.dataDir(), "snapshots")
	metadata := must.Get(dbm.NewDB("metadata", backend, dir))
	return snapshotDir{metadata, must.Get(snapshots.NewStore(metadata, dir))}
}

func (s snapshotDir) close() {
	must.Do(s.metadata.Close())
}

func (s snapshotDir) manager(n *node) *snapshots.Manager {
	m := snapshots.NewManager(s.store, types.SnapshotOptions{}, n.root, nil, log.NewNopLogger())
	must.Do(m.RegisterExtensions(wasmExtension{}))
	return m
}

// take snapshots the node's latest height.
func (s snapshotDir) take(n *node) *types.Snapshot {
	return must.Get(s.manager(n).Create(uint64(n.root.LatestVersion())))
}

func (s snapshotDir) restore(snapshot *types.Snapshot, into *node) {
	must.Do(s.manager(into).RestoreLocalSnapshot(snapshot.Height, snapshot.Format))
}

// dump packs a snapshot the way the "snapshots dump" command does. That command is part of the
// SDK's client package, too large a dependency for a tar file.
func (s snapshotDir) dump(snapshot *types.Snapshot, path string) {
	file := must.Get(os.Create(path))
	compressor := must.Get(gzip.NewWriterLevel(file, gzip.BestSpeed))
	archive := tar.NewWriter(compressor)
	add := func(name string, content []byte) {
		must.Do(archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}))
		must.Get(archive.Write(content))
	}
	add("_snapshot", must.Get(snapshot.Marshal()))
	for i := range snapshot.Chunks {
		add(strconv.Itoa(int(i)), must.Get(os.ReadFile(s.store.PathChunk(snapshot.Height, snapshot.Format, i))))
	}
	must.Do(archive.Close())
	must.Do(compressor.Close())
	must.Do(file.Close())
}
