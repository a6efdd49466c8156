// Writes nodes' data folders with one release of CometBFT's own block store and state store.
// A build tag and a file in releases/ choose the release: see ../with-release.
package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// options are what a node's operator and its application choose.
type options struct {
	initialHeight int64
	// The key layout, which only 1.x has a choice of.
	layout    string
	discard   bool
	noAppHash bool
	onPebble  bool
}

// scenarios are those that every release has. A release adds its own.
var scenarios = map[string]func(folder string, o options){
	"whole": func(folder string, o options) {
		n := start(folder, o)
		n.runUntil(70)
		n.store()
		n.stop()
	},
	"pruned": func(folder string, o options) {
		o.initialHeight = 8170
		n := start(folder, o)
		n.runUntil(8200)
		n.prune(8185)
		n.stop()
	},
	// The first half of an upgrade. A later release's "upgraded" goes on in the same folder.
	"halted": func(folder string, o options) {
		n := start(folder, o)
		n.runUntil(15)
		n.stop()
	},
	"upgraded": func(folder string, o options) {
		n := start(folder, o)
		n.runUntil(30)
		n.stop()
	},
	"discarded": func(folder string, o options) {
		o.discard = true
		n := start(folder, o)
		n.runUntil(12)
		n.firstResult = 13 - resultsKeptWhenDiscarding
		n.stop()
	},
	"no-app-hash": func(folder string, o options) {
		o.noAppHash = true
		n := start(folder, o)
		n.runUntil(30)
		n.stop()
	},
	// The node stopped when it had the last block's results, and had not saved its state.
	"interrupted": func(folder string, o options) {
		n := start(folder, o)
		n.runUntil(10)
		n.saveResults(n.store().Height)
		n.stop()
	},
	"synced": func(folder string, o options) {
		n := start(folder, o)
		n.syncTo(1_048_570)
		n.runUntil(1_048_580)
		n.stop()
	},
	"just-synced": func(folder string, o options) {
		n := start(folder, o)
		n.syncTo(500)
		n.stop()
	},
}

func main() {
	if len(os.Args) < 3 {
		fmt.Fprintln(os.Stderr, "usage: stores OUT_DIR [pebble-]SCENARIO[@KEY_LAYOUT]...")
		os.Exit(2)
	}
	for _, name := range os.Args[2:] {
		scenario, layout, _ := strings.Cut(name, "@")
		scenario, onPebble := strings.CutPrefix(scenario, "pebble-")
		scenarios[scenario](filepath.Join(os.Args[1], name), options{initialHeight: 1, layout: layout, onPebble: onPebble})
	}
}

// A half-written fixture is of no use, so every failure is a panic.
func do(err error) {
	if err != nil {
		panic(err)
	}
}

func get[T any](value T, err error) T {
	do(err)
	return value
}
