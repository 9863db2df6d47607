fn main() {
    println!("cargo::rerun-if-changed=kernel.ld");
    println!("cargo::rustc-link-arg=-T{}/kernel.ld", env!("CARGO_MANIFEST_DIR"));
    // The image runs at its link address before it has relocated itself.
    println!("cargo::rustc-link-arg=--apply-dynamic-relocs");
}
