// Spends its time in one call, to a function that is too large to be inlined without a profile.
package main

var sink uint64

func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	x = (x ^ x>>31) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>29) * 0x94d049bb133111eb
	x = (x ^ x>>28) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>26) * 0x94d049bb133111eb
	x = (x ^ x>>25) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>24) * 0x94d049bb133111eb
	x = (x ^ x>>23) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>22) * 0x94d049bb133111eb
	x = (x ^ x>>21) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>20) * 0x94d049bb133111eb
	return x
}

//go:noinline
func churn() {
	for i := uint64(0); i < 20_000_000; i++ {
		sink += mix(i)
	}
}

func main() {
	churn()
}
