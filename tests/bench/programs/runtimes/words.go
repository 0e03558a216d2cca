package main

import (
	"fmt"
	"sort"
	"time"
)

func countWords(count int) map[string]int {
	counts := map[string]int{}
	for i := 0; i < count; i++ {
		counts[fmt.Sprintf("a rather long word %d", i*7919%5003)]++
	}
	return counts
}

func commonest(counts map[string]int) string {
	var words []string
	for word := range counts {
		words = append(words, word)
	}
	sort.Slice(words, func(a, b int) bool { return counts[words[a]] > counts[words[b]] })
	return words[0]
}

func main() {
	for start := time.Now(); time.Since(start) < 2*time.Second; {
		commonest(countWords(20000))
	}
}
