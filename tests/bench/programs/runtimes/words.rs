use std::collections::HashMap;
use std::time::Instant;

#[inline(never)]
fn count_words(count: u32) -> HashMap<String, u32> {
    let mut counts = HashMap::new();
    for i in 0..count {
        *counts.entry(format!("a rather long word {}", i * 7919 % 5003)).or_insert(0) += 1;
    }
    counts
}

#[inline(never)]
fn commonest(counts: HashMap<String, u32>) -> String {
    let mut rows: Vec<_> = counts.into_iter().collect();
    rows.sort_by(|a, b| b.1.cmp(&a.1));
    rows.swap_remove(0).0
}

fn main() {
    let start = Instant::now();
    while start.elapsed().as_secs() < 2 {
        assert!(!commonest(count_words(20000)).is_empty());
    }
}
