//! The book's listings. Each test is one page, and its snapshot holds the outputs that the page includes. The samples
//! of the plan viewer are snapshots too, and lie in `book/src/plans`, from where mdBook copies them.
//!
//! After a change that alters them: `INSTA_UPDATE=always cargo test --test book`

mod course;
mod manual;

use std::fmt::Display;
use std::path::Path;

use fusemat::Plan;

/// What a page prints.
#[derive(Default)]
struct Page {
    outputs: String,
    viewer: Option<String>,
}

impl Page {
    /// Prints an output, and keeps it under a name that the book can include.
    fn show(&mut self, name: &str, output: impl Display) {
        let output = output.to_string();
        println!("--- {name}\n{}\n", output.trim_end());
        self.outputs += &format!("ANCHOR: {name}\n{}\nANCHOR_END: {name}\n", output.trim_end());
    }

    /// Keeps the plan's web page, for the book to link to.
    fn view(&mut self, plan: &Plan) {
        self.viewer = Some(plan.to_html());
    }

    /// Fails, showing the difference, unless the outputs are those in the book.
    fn check(self, name: &str) -> fusemat::Result<()> {
        let file = format!("{name}.html");
        if let Some(html) = &self.viewer {
            let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(&file);
            std::fs::write(&path, html).expect("the target directory is writable");
            println!("--- viewer\n{}\n", path.display());
        }
        insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(name, self.outputs);
            if let Some(html) = self.viewer {
                insta::with_settings!({ snapshot_path => "../../book/src/plans" }, {
                    insta::assert_binary_snapshot!(&file, html.into_bytes());
                });
            }
        });
        Ok(())
    }
}
