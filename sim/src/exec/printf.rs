//! Device `printf`. As with the driver, the host's C library formats each conversion.

use std::ffi::CString;

/// The most that one conversion yields, whatever width it asks for.
const MAX_FIELD: usize = 1 << 16;

pub trait Memory {
    /// The bytes from `address` to the end of what holds it.
    fn bytes_from(&mut self, address: u64) -> Option<&[u8]>;
}

/// The address that could not be read.
type Result<T> = std::result::Result<T, u64>;

pub fn read_string(memory: &mut dyn Memory, address: u64) -> Result<Vec<u8>> {
    let bytes = memory.bytes_from(address).ok_or(address)?;
    Ok(bytes.iter().copied().take_while(|&byte| byte != 0).collect())
}

/// The arguments, each at its natural alignment.
struct Arguments<'a> {
    memory: &'a mut dyn Memory,
    next: u64,
    count: u64,
}

impl Arguments<'_> {
    fn take<const N: usize>(&mut self) -> Result<[u8; N]> {
        let address = self.next.checked_next_multiple_of(N as u64).ok_or(self.next)?;
        let bytes = self.memory.bytes_from(address).and_then(|bytes| bytes.first_chunk().copied());
        self.next = address.wrapping_add(N as u64);
        self.count += 1;
        bytes.ok_or(address)
    }
}

/// The text, and the number of arguments used, which is what device `printf` returns.
pub fn format(memory: &mut dyn Memory, format: u64, arguments: u64) -> Result<(Vec<u8>, u64)> {
    let format = read_string(memory, format)?;
    let mut arguments = Arguments { memory, next: arguments, count: 0 };
    let (mut text, mut rest) = (Vec::new(), &format[..]);
    while let Some(percent) = rest.iter().position(|&byte| byte == b'%') {
        text.extend(&rest[..percent]);
        rest = &rest[percent..];
        let middle = rest[1..].iter().take_while(|byte| b"#0- +123456789.*hlzjt".contains(byte));
        let (conversion, after) = rest.split_at(rest.len().min(middle.count() + 2));
        text.extend(convert(conversion, &mut arguments)?);
        rest = after;
    }
    text.extend(rest);
    Ok((text, arguments.count))
}

enum Value {
    Int(i32),
    Long(i64),
    Double(f64),
    Text(CString),
}

fn convert(conversion: &[u8], arguments: &mut Arguments) -> Result<Vec<u8>> {
    let [b'%', middle @ .., letter] = conversion else { return Ok(conversion.to_vec()) };
    if !b"diouxXcpeEfFgGaAs".contains(letter) {
        return Ok(if conversion == b"%%" { b"%" } else { conversion }.to_vec());
    }
    let (mut specification, mut is_long) = (vec![b'%'], false);
    for &byte in middle {
        match byte {
            b'*' => match i32::from_le_bytes(arguments.take()?) {
                // A negative precision is as good as none.
                ..0 if specification.ends_with(b".") => drop(specification.pop()),
                number => specification.extend(number.to_string().bytes()),
            },
            b'l' | b'z' | b'j' | b't' => is_long = true,
            b'h' if !b"diouxX".contains(letter) => {}
            _ => specification.push(byte),
        }
    }
    let value = match letter {
        b's' => match u64::from_le_bytes(arguments.take()?) {
            0 => Value::Text(c"(null)".into()),
            address => Value::Text(
                CString::new(read_string(arguments.memory, address)?).unwrap_or_default(),
            ),
        },
        b'p' => Value::Long(i64::from_le_bytes(arguments.take()?)),
        b'd' | b'i' | b'o' | b'u' | b'x' | b'X' if is_long => {
            specification.extend(b"ll");
            Value::Long(i64::from_le_bytes(arguments.take()?))
        }
        b'd' | b'i' | b'o' | b'u' | b'x' | b'X' | b'c' => {
            Value::Int(i32::from_le_bytes(arguments.take()?))
        }
        _ => Value::Double(f64::from_le_bytes(arguments.take()?)),
    };
    specification.push(*letter);
    Ok(c_format(&CString::new(specification).unwrap_or_default(), &value))
}

fn c_format(specification: &CString, value: &Value) -> Vec<u8> {
    let print = |buffer: &mut [u8]| {
        let (start, size, format) =
            (buffer.as_mut_ptr().cast(), buffer.len(), specification.as_ptr());
        // SAFETY: `size` is the buffer's. `convert` built the format: it has one conversion, with
        // no `*`, `$` or `n`, and the value has the type that this conversion reads.
        let length = unsafe {
            match value {
                Value::Int(value) => libc::snprintf(start, size, format, *value),
                Value::Long(value) => libc::snprintf(start, size, format, *value),
                Value::Double(value) => libc::snprintf(start, size, format, *value),
                Value::Text(value) => libc::snprintf(start, size, format, value.as_ptr()),
            }
        };
        usize::try_from(length).unwrap_or(0).min(MAX_FIELD)
    };
    let mut buffer = vec![0; print(&mut []) + 1];
    let length = print(&mut buffer);
    buffer.truncate(length);
    buffer
}
