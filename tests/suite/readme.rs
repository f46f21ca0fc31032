//! The README's code compiles as a doc test of `a2akit`. This keeps its first agent short.

#[test]
fn the_first_agent_registers_itself_in_fifteen_lines() {
    let first = include_str!("../../README.md")
        .split("```")
        .find(|block| block.starts_with("rust"))
        .unwrap();
    assert!(first.contains(".registry(") && first.contains("fn main"));
    assert!(first.lines().skip(1).filter(|line| !line.trim().is_empty()).count() <= 15);
}
