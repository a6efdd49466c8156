package model

const (
	accountPrefix  = "interop"
	operatorPrefix = accountPrefix + "valoper"
)

// bech32 encodes data as specified by BIP 173.
func bech32(prefix string, data []byte) string {
	groups := make([]byte, (len(data)*8+4)/5)
	for bit := range len(data) * 8 {
		groups[bit/5] |= (data[bit/8] >> (7 - bit%8) & 1) << (4 - bit%5)
	}

	sum := uint32(1)
	feed := func(group byte) {
		overflow := sum >> 25
		sum = sum&(1<<25-1)<<5 ^ uint32(group)
		for i, term := range [...]uint32{0x3b6a57b2, 0x26508e6d, 0x1ea119fa, 0x3d4233dd, 0x2a1462b3} {
			sum ^= term * (overflow >> i & 1)
		}
	}
	for _, c := range []byte(prefix) {
		feed(c >> 5)
	}
	feed(0)
	for _, c := range []byte(prefix) {
		feed(c & 31)
	}
	for _, group := range groups {
		feed(group)
	}
	for range 6 {
		feed(0)
	}
	for shift := 25; shift >= 0; shift -= 5 {
		groups = append(groups, byte((sum^1)>>shift&31))
	}

	text := []byte(prefix + "1")
	for _, group := range groups {
		text = append(text, "qpzry9x8gf2tvdw0s3jn54khce6mua7l"[group])
	}
	return string(text)
}
