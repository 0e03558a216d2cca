// Generates deeply nested lists as text, parses them by recursive descent, and sums them up.
use std::collections::BTreeMap;
use std::iter::Peekable;
use std::str::Chars;
use std::time::Instant;

#[derive(Clone, Debug)]
enum Value {
    Word(String),
    List(Vec<Value>),
}

fn generate(depth: u64, seed: &mut u64) -> String {
    *seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
    if depth == 0 {
        return format!("w{}", *seed >> 54);
    }
    let items: Vec<String> = (0..4).map(|i| generate(if i == 2 { depth - 1 } else { 0 }, seed)).collect();
    format!("({})", items.join(" "))
}

fn parse(text: &mut Peekable<Chars>) -> Value {
    if text.next_if_eq(&'(').is_none() {
        return Value::Word(std::iter::from_fn(|| text.next_if(|c| c.is_alphanumeric())).collect());
    }
    let mut items = Vec::new();
    while text.next_if_eq(&')').is_none() {
        items.push(parse(text));
        text.next_if_eq(&' ');
    }
    Value::List(items)
}

fn count(value: &Value, words: &mut BTreeMap<String, usize>) -> usize {
    match value {
        Value::Word(word) => *words.entry(word.clone()).and_modify(|n| *n += 1).or_insert(1),
        Value::List(items) => items.iter().map(|item| count(item, words)).max().unwrap_or(0),
    }
}

fn main() {
    let (start, mut seed, mut total) = (Instant::now(), 1, 0);
    while start.elapsed().as_secs() < 3 {
        let text = generate(20 + (seed >> 40) % 120, &mut seed);
        let value = parse(&mut text.chars().peekable());
        total += count(&value.clone(), &mut BTreeMap::new()) + format!("{value:?}").len();
    }
    println!("{total}");
}
