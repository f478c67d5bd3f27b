//! Says again why a test failed. The logs of its processes are printed after the panic, and would
//! push its message out of the end of the output, which is all that a CI service may keep.

use std::cell::RefCell;
use std::panic;
use std::sync::Once;

thread_local! {
    static MESSAGE: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// From now on, each thread keeps the message of its panic.
pub fn remember() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |failure| {
            MESSAGE.set(Some(failure.to_string()));
            print(failure);
        }));
    });
}

pub fn repeat() {
    if let Some(message) = MESSAGE.with_borrow(Clone::clone) {
        eprintln!("--- the test {message}");
    }
}
