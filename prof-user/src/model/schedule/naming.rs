//! Names from the kernel's image, for the objects and interrupts that the kernel did not name.

use crate::binary::symbols::{Placed, Variables};
use crate::model::evidence::vectors;

/// The kernel of each boot. A trace does not keep their objects apart, so all must agree on a name.
pub(super) struct ImageNames<'a>(Vec<Option<(&'a Placed, Variables)>>);

impl<'a> ImageNames<'a> {
    pub(super) fn new(kernels: &'a [Option<Placed>]) -> Self {
        let with_variables = |kernel: &'a Placed| (kernel, Variables::new(kernel));
        Self(kernels.iter().map(|kernel| kernel.as_ref().map(with_variables)).collect())
    }

    fn agreed(&self, name: impl Fn(&Placed, &Variables) -> Option<String>) -> Option<String> {
        let mut names = self
            .0
            .iter()
            .map(|it| it.as_ref().and_then(|(kernel, variables)| name(kernel, variables)));
        names.next()?.filter(|first| names.all(|other| other.as_ref() == Some(first)))
    }

    pub(super) fn object(&self, address: u64) -> Option<String> {
        self.agreed(|_, variables| variables.name(address))
    }

    pub(super) fn interrupt(&self, number: u64) -> Option<String> {
        self.agreed(|kernel, _| vectors::own_handler(&kernel.image, number))
    }
}
