//! A plan as pictures: a web page, and a graph for Graphviz. Whatever a user has named is only ever text in them.

mod changes;
mod diagram;
mod dot;
mod flow;
mod html;
mod layout;
mod svg;

use super::Plan;

impl Plan {
    /// One web page that needs no network. It draws the program as written and as rewritten, and lists the rules
    /// and the kernels. A click on a kernel shows its operations, why it ends and its source.
    ///
    /// ```
    /// use fusemat::{Device, Matrix, Vector};
    ///
    /// let x = Matrix::<f32>::placeholder(&[1000, 4, 4]).inv().dot(&Vector::ones(4));
    /// let page = Device::cpu().plan(&x)?.to_html(); // save it as `plan.html`, and open that
    /// assert!(page.contains("Kernel 0"));
    /// # Ok::<(), fusemat::Error>(())
    /// ```
    pub fn to_html(&self) -> String {
        html::Page(self).to_string()
    }

    /// The graphs of [`to_html`](Self::to_html) in the DOT language: as written, as rewritten, and as kernels.
    pub fn to_dot(&self) -> String {
        dot::Graph(self).to_string()
    }
}
