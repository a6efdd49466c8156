package model

import "math/big"

type account struct {
	address  []byte
	bech32   string
	pubKey   []byte // known from the first transaction on
	number   uint64
	sequence uint64
	coins    map[string]*big.Int
}

func (g *generator) newAccount() *account {
	number := uint64(len(g.accounts))
	size := 20
	if number%50 == 49 {
		size = 32 // like a contract
	}
	a := &account{address: g.randomBytes(size), number: number, coins: map[string]*big.Int{}}
	a.bech32 = bech32(accountPrefix, a.address)
	g.accounts = append(g.accounts, a)
	g.counts.Accounts++
	g.writeAccount(a)
	g.write("acc", append([]byte("accountNumber"), be64(number)...), a.address)
	g.write("acc", key(0x02), be64(number+1))
	return a
}

func (g *generator) randomAccount() *account {
	return g.accounts[g.rng.IntN(len(g.accounts))]
}

// sign records that a sent a transaction.
func (g *generator) sign(a *account) {
	if a.pubKey == nil {
		a.pubKey = key(0x02, g.randomBytes(32))
	}
	a.sequence++
	g.writeAccount(a)
}

func (g *generator) writeAccount(a *account) {
	m := message{}.text(1, a.bech32)
	if a.pubKey != nil {
		m = m.bytes(2, packAny("cosmos.crypto.secp256k1.PubKey", message{}.bytes(1, a.pubKey)))
	}
	m = m.uint(3, a.number).uint(4, a.sequence)
	g.write("acc", key(0x01, a.address), packAny("cosmos.auth.v1beta1.BaseAccount", m))
}
