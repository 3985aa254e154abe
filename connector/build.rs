fn main() {
    // A macro embeds this folder, and cargo cannot see a new file in it by itself.
    println!("cargo:rerun-if-changed=dashboard");
}
