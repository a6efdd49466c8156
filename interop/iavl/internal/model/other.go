package model

import "slices"

// grownAt is when the lone leaf of "grown", until then its root, becomes a child. Pruning moves
// that leaf to nonce 0 while its parent keeps pointing at nonce 1.
const grownAt = 28

// otherGenesis fills the stores whose shape matters more than their meaning.
func (g *generator) otherGenesis() {
	for module, version := range map[string]uint64{"auth": 5, "bank": 4, "staking": 5} {
		g.write("upgrade", key(0x02, []byte(module)), be64(version))
	}
	g.write("single", []byte("only"), []byte("leaf"))
	g.write("grown", []byte("first"), []byte("1"))

	g.write("custom", []byte("empty-value"), []byte{})
	g.write("custom", g.randomBytes(3000), []byte("long key"))
	for range 100 {
		g.addCustomKey()
	}
}

func (g *generator) otherBlock(height int64) {
	g.addCustomKey()
	g.addCustomKey()
	g.write("custom", g.customKeys[g.rng.IntN(len(g.customKeys))], g.randomBytes(40))
	doomed := g.rng.IntN(len(g.customKeys))
	g.write("custom", g.customKeys[doomed], nil)
	g.customKeys = slices.Delete(g.customKeys, doomed, doomed+1)

	if height == grownAt {
		g.write("grown", []byte("second"), []byte("2"))
	}
	if g.AddedAt != 0 && height >= g.AddedAt {
		for range 3 {
			g.write("added", g.randomBytes(8), g.randomBytes(16))
		}
	}
	if height == g.BulkAt {
		for i := range uint64(84) {
			g.write("custom", append([]byte("bulk"), be64(i)...), g.randomBytes(256<<10))
		}
	}
}

func (g *generator) addCustomKey() {
	key := g.randomBytes(4 + g.rng.IntN(40))
	g.customKeys = append(g.customKeys, key)
	g.write("custom", key, g.randomBytes(g.rng.IntN(200)))
}
