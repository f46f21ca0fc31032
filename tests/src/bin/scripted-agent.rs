//! The `scripted` example as a program that tests can start and kill.

fn main() -> a2akit::Result<()> {
    a2akit_tests::scripted::main()
}
