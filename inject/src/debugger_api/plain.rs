//! Records that can be copied to and from bytes.

/// A C record made of integers alone.
///
/// # Safety
/// The type must have no padding, and every bit pattern must be a valid value of it.
pub unsafe trait Plain: Copy {
    /// Reads a record from the start of `bytes`. Fields past their end, which an older driver
    /// did not write, are zero; bytes past the record, which a newer one added, are ignored.
    fn from_prefix(bytes: &[u8]) -> Self {
        let mut record = std::mem::MaybeUninit::<Self>::zeroed();
        let length = bytes.len().min(size_of::<Self>());
        // SAFETY: both sides hold `length` bytes, and any bytes are a valid `Self`.
        unsafe {
            std::ptr::copy_nonoverlapping(bytes.as_ptr(), record.as_mut_ptr().cast(), length);
            record.assume_init()
        }
    }

    fn as_bytes(&self) -> &[u8] {
        // SAFETY: `Self` has no padding, so all of its bytes are initialised.
        unsafe { std::slice::from_raw_parts(std::ptr::from_ref(self).cast(), size_of::<Self>()) }
    }
}

// SAFETY: integers have no padding and no invalid values.
unsafe impl Plain for u32 {}
// SAFETY: as for `u32`.
unsafe impl Plain for u64 {}
// SAFETY: as for `u32`.
unsafe impl Plain for u8 {}
// SAFETY: an array adds no padding to its elements.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {}

/// Declares packed C records whose default value is all zeros.
macro_rules! records {
    ($($(#[$meta:meta])* $name:ident { $($(#[$field_meta:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Debug)]
        #[repr(C, packed)]
        pub struct $name { $($(#[$field_meta])* pub $field: $type,)* }

        // SAFETY: the record is packed, and the bounds require that each field is `Plain`.
        unsafe impl Plain for $name where $($type: Plain,)* {}

        impl Default for $name {
            fn default() -> Self {
                Self::from_prefix(&[])
            }
        }
    )*};
}
pub(super) use records;
