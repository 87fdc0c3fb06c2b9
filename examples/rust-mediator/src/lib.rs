//! A mediator that copies a field of a JSON body into a header, and answers 422 if it is missing.

use std::cell::RefCell;
use std::collections::BTreeMap;

const DESCRIPTION: &str = r#"{
  "name": "require-field",
  "kind": "mediator",
  "version": "1.0.0",
  "summary": "Copies a JSON field into a header, and refuses a message without it",
  "parameters": [
    {"name": "path", "required": true, "help": "the field, as a JSONPath"},
    {"name": "header", "default": "X-Field", "help": "the header to set"}
  ]
}"#;

struct Config {
    path: Vec<u8>,
    header: Vec<u8>,
}

thread_local! {
    static CONFIGS: RefCell<BTreeMap<u32, Config>> = const { RefCell::new(BTreeMap::new()) };
}

#[no_mangle]
pub extern "C" fn esb_abi_1() {}

#[no_mangle]
pub extern "C" fn _initialize() {
    std::panic::set_hook(Box::new(|panic| esb::reply(panic.to_string().as_bytes())));
}

#[no_mangle]
pub extern "C" fn esb_describe() -> i32 {
    esb::reply(DESCRIPTION.as_bytes());
    0
}

#[no_mangle]
pub extern "C" fn esb_configure(handle: u32) -> i32 {
    esb::status(configure().map(|config| {
        CONFIGS.with_borrow_mut(|configs| configs.insert(handle, config));
    }))
}

#[no_mangle]
pub extern "C" fn esb_mediate(handle: u32) -> i32 {
    esb::status(CONFIGS.with_borrow(|configs| mediate(&configs[&handle])))
}

fn configure() -> Result<Config, String> {
    let mut params = esb::pairs(&esb::get(esb::PARAMS, b"")?);
    let mut take = |name: &str| params.remove(name.as_bytes()).unwrap_or_default();
    let config = Config { path: take("path"), header: take("header") };
    if !config.path.starts_with(b"$") {
        return Err("path must be a JSONPath, such as $.customer".into());
    }
    Ok(config)
}

fn mediate(config: &Config) -> Result<(), String> {
    let value = esb::get(esb::JSON_PATH, &config.path)?;
    if value.is_empty() {
        esb::change(esb::SET_BODY, b"application/json", br#"{"error":"a required field is missing"}"#);
        esb::change(esb::RESPOND, b"", b"422");
    } else {
        esb::change(esb::SET_HEADER, &config.header, &value);
    }
    Ok(())
}

/// The part of the ABI that this mediator uses.
mod esb {
    use std::collections::BTreeMap;

    pub const PARAMS: u32 = 1;
    pub const JSON_PATH: u32 = 12;

    pub const SET_BODY: u32 = 1;
    pub const SET_HEADER: u32 = 2;
    pub const RESPOND: u32 = 8;

    mod host {
        #[link(wasm_import_module = "esb")]
        extern "C" {
            pub fn get(what: u32, argument: *const u8, argument_len: usize) -> i32;
            pub fn read(into: *mut u8);
            pub fn change(what: u32, name: *const u8, name_len: usize, value: *const u8, value_len: usize);
            pub fn reply(bytes: *const u8, bytes_len: usize);
        }
    }

    pub fn get(what: u32, argument: &[u8]) -> Result<Vec<u8>, String> {
        let n = unsafe { host::get(what, argument.as_ptr(), argument.len()) };
        let mut value = vec![0; if n < 0 { -(n + 1) } else { n } as usize];
        unsafe { host::read(value.as_mut_ptr()) };
        if n < 0 {
            return Err(String::from_utf8_lossy(&value).into_owned());
        }
        Ok(value)
    }

    pub fn change(what: u32, name: &[u8], value: &[u8]) {
        unsafe { host::change(what, name.as_ptr(), name.len(), value.as_ptr(), value.len()) }
    }

    pub fn reply(bytes: &[u8]) {
        unsafe { host::reply(bytes.as_ptr(), bytes.len()) }
    }

    pub fn status(result: Result<(), String>) -> i32 {
        match result {
            Ok(()) => 0,
            Err(reason) => {
                reply(reason.as_bytes());
                1
            }
        }
    }

    pub fn pairs(mut list: &[u8]) -> BTreeMap<Vec<u8>, Vec<u8>> {
        let mut next = || {
            let (length, rest) = list.split_first_chunk()?;
            let (item, rest) = rest.split_at(u32::from_le_bytes(*length) as usize);
            list = rest;
            Some(item.to_vec())
        };
        std::iter::from_fn(|| Some((next()?, next()?))).collect()
    }
}
