import time


def count_words(count: int) -> dict[str, int]:
    counts: dict[str, int] = {}
    for i in range(count):
        word = f"a rather long word {i * 7919 % 5003}"
        counts[word] = counts.get(word, 0) + 1
    return counts


def commonest(counts: dict[str, int]) -> str:
    return sorted(counts, key=lambda word: -counts[word])[0]


while time.process_time() < 2:
    commonest(count_words(20000))
