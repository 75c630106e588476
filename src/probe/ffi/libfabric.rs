//! The little of libfabric's API that lists providers and opens their domains.

use std::ffi::{c_char, c_int};
use std::ptr::{null, null_mut};

use super::{Handle, Loaded, call, text};

/// `struct fi_info`, which grows only at its end.
#[repr(C)]
struct Info {
    next: *const Info,
    capabilities_and_mode: [u64; 2],
    address_format: u32,
    addresses_and_other_attributes: [usize; 8],
    domain: *const Attributes,
    fabric: *const Attributes,
}

/// The start of `fi_fabric_attr`. That of `fi_domain_attr` is the same up to `name`.
#[repr(C)]
struct Attributes {
    object: Handle,
    name: *const c_char,
    provider: *const c_char,
}

/// `fid_fabric` and `fid_domain`. Each table of functions begins with its size.
#[repr(C)]
struct Object {
    class: usize,
    context: Handle,
    common: *const Table<unsafe extern "C" fn(*mut Object) -> c_int>,
    own: *const Table<OpenDomain>,
}

type OpenDomain = unsafe extern "C" fn(*mut Object, *const Info, *mut *mut Object, Handle) -> c_int;

#[repr(C)]
struct Table<F> {
    size: usize,
    first: F,
}

/// `struct fi_param`.
#[repr(C)]
struct Parameter {
    name: *const c_char,
    rest: [usize; 3],
}

/// The job's libfabric, loaded.
pub(in crate::probe) struct Libfabric(Loaded);

/// One way in which a provider offers a domain.
pub(in crate::probe) struct Offer {
    info: *const Info,
    provider: String,
    domain: String,
}

impl Offer {
    /// Its provider and its domain.
    pub(in crate::probe) fn place(&self) -> (&str, &str) {
        (&self.provider, &self.domain)
    }
}

impl Libfabric {
    pub(in crate::probe) fn load(paths: &[String]) -> Result<Self, String> {
        Loaded::open(paths).map(Self)
    }

    fn check(&self, status: c_int) -> Result<(), String> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: it returns a constant string for any number.
        Err(unsafe {
            text(call!(self.0, fi_strerror(status.saturating_abs() => c_int) -> *const c_char))
        })
    }

    pub(in crate::probe) fn offers(&self) -> Result<Vec<Offer>, String> {
        let (mut info, mut offers) = (null(), Vec::new());
        // SAFETY: the signatures are those of fabric.h, and the list is never freed.
        unsafe {
            let version = call!(self.0, fi_version() -> u32);
            let status = call!(self.0, fi_getinfo(version => u32, null() => *const c_char, null() => *const c_char, 0 => u64, null() => *const Info, &mut info => *mut *const Info) -> c_int);
            if status != -libc::ENODATA {
                self.check(status)?;
            }
            while !info.is_null() {
                let (fabric, domain) = ((*info).fabric, (*info).domain);
                if !fabric.is_null() && !domain.is_null() {
                    offers.push(Offer {
                        info,
                        provider: text((*fabric).provider),
                        domain: text((*domain).name),
                    });
                }
                info = (*info).next;
            }
        }
        Ok(offers)
    }

    /// Opens an offer's fabric and domain, and closes them again.
    pub(in crate::probe) fn try_domain(&self, offer: &Offer) -> Result<(), String> {
        let [mut fabric, mut domain]: [*mut Object; 2] = [null_mut(); 2];
        // SAFETY: these are the calls that fabric.h and fi_domain.h make inline.
        unsafe {
            self.check(call!(self.0, fi_fabric((*offer.info).fabric => *const Attributes, &mut fabric => *mut *mut Object, null_mut() => Handle) -> c_int))?;
            let status = ((*(*fabric).own).first)(fabric, offer.info, &mut domain, null_mut());
            if status == 0 {
                ((*(*domain).common).first)(domain);
            }
            ((*(*fabric).common).first)(fabric);
            self.check(status)
        }
    }

    /// The names of all variables, those of its providers too.
    pub(in crate::probe) fn variables(&self) -> Result<Vec<String>, String> {
        let (mut list, mut count) = (null(), 0);
        // SAFETY: the signature is that of fabric.h, and the list has `count` entries.
        unsafe {
            self.check(call!(self.0, fi_getparams(&mut list => *mut *const Parameter, &mut count => *mut c_int) -> c_int))?;
            Ok((0..count as usize)
                .map(|index| text((*list.add(index)).name))
                .collect())
        }
    }
}
