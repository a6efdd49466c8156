package chains

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"

	"github.com/syndtr/goleveldb/leveldb/opt"

	"rowcast/interop/iavl/internal/must"
)

// runLegacy has the iavl-legacy program commit the blocks from first to last. prune maps a height
// to the version to delete after it.
func (h home) runLegacy(o *opt.Options, first, last int64, prune map[int64]int64) {
	options := *o
	options.Filter = nil // an interface does not survive JSON; the program sets the same filter
	job := must.Get(json.Marshal(map[string]any{
		"DataDir": h.dataDir(),
		"Options": options,
		"Stores":  h.chain.StoreNames(last),
		"Blocks":  h.chain[first-1 : last],
		"Prune":   prune,
	}))
	cmd := exec.Command(h.legacyWriter)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(job), os.Stderr
	must.Do(cmd.Run())
}
