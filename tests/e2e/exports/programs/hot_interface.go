// Spends its time in calls through interfaces, which reach their methods by the compiler's
// wrappers. With an argument, it writes Go's own profile there.
package main

import (
	"os"
	"runtime/pprof"
)

type Mixer interface{ Mix(x uint64) uint64 }

type ByValue struct{ a, b uint64 }
type ByPointer struct{ a uint64 }
type Embedding struct {
	pad uint64
	ByValue
}
type Rare struct{}

func spin(x, by uint64) uint64 {
	for i := 0; i < 40; i++ {
		x = (x ^ x>>30) * by
	}
	return x
}

func (m ByValue) Mix(x uint64) uint64 { return spin(x, m.a) + m.b }

func (m *ByPointer) Mix(x uint64) uint64 { return spin(x, m.a) }

func (Rare) Mix(x uint64) uint64 { return x + 1 }

var sink uint64

//go:noinline
func churn(first, second, third Mixer, count uint64) {
	for i := uint64(0); i < count; i++ {
		sink += first.Mix(i)
		sink += second.Mix(i)
		sink += third.Mix(i)
	}
}

func main() {
	if len(os.Args) > 1 {
		file, _ := os.Create(os.Args[1])
		pprof.StartCPUProfile(file)
		defer pprof.StopCPUProfile()
	}
	churn(Rare{}, Rare{}, Rare{}, 10)
	churn(ByValue{3, 5}, &ByPointer{7}, Embedding{1, ByValue{9, 11}}, 6_000_000)
}
