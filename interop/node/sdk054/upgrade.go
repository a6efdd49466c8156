// Command sdk054 is wasmd 0.70. The test script builds it from wasmd's own cmd/wasmd and this file.
package main

import (
	"github.com/CosmWasm/wasmd/app"
	"github.com/CosmWasm/wasmd/app/upgrades/noop"
)

// wasmd 0.61 and 0.70 both handle only the upgrade "v0.60", and a plan has to be one that the old
// binary does not know. This handler runs the modules' migrations and nothing else.
func init() {
	app.Upgrades = append(app.Upgrades, noop.NewUpgrade("v0.70"))
}
