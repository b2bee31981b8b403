//! `hexweave loops --html`, as headless Chromium builds the page.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use hexweave_tests::{Scratch, hexweave, run};

fn page_in_browser(scratch: &Scratch, input: &Path) -> String {
    run(hexweave().arg("loops").arg(input).arg("--html").arg(scratch.path("page.html")));
    let mut chromium = Command::new("chromium");
    chromium.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync", "--dump-dom"]);
    chromium.args(["--disable-background-networking", "--disable-component-update"]);
    // Chromium does not start as root with its sandbox on.
    chromium.args((scratch.folder().metadata().unwrap().uid() == 0).then_some("--no-sandbox"));
    run(chromium.arg(format!("--user-data-dir={}", scratch.path("profile").display())).arg(scratch.path("page.html")))
}

#[test]
fn the_page_shows_source_graph_schedule_and_reasons() {
    let scratch = Scratch::new();
    let source = "void report(int);
        unsigned hash(const unsigned *p, int n) {
          unsigned h = 1;
          for (int i = 0; i < n; i++) // <script>document.body.remove()</script>
            h = h * h + p[i];
          for (int i = 0; i < n; i++)
            report(h);
          return h;
        }";
    let page = page_in_browser(&scratch, &scratch.write("<b>hash.c", source));
    for expected in [
        "&lt;script&gt;document.body.remove()&lt;/script&gt;",
        "&lt;b&gt;hash.c:4",
        "href=\"#loop2\"",
        "L1 preheader",
        "L1 header, L1 control",
        "on the binding recurrence",
        "<div class=\"op binding\"",
        "no hardware loop: it calls `report`",
    ] {
        assert!(page.contains(expected), "no {expected} in\n{page}");
    }
    assert!(["<script", "<b>", " src=", "<link"].iter().all(|outside| !page.contains(outside)), "{page}");
}
