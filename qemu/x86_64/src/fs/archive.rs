//! The boot archive: directories, files and hard links in tar format.

use alloc::borrow::Cow;

use spin::mutex::SpinMutex;

use super::{Kind, absolute, create, find, link};
use crate::errno::{EINVAL, Result};

const BLOCK: usize = 512;

pub fn unpack(mut archive: &'static [u8]) -> Result<()> {
    while let Some((header, rest)) =
        archive.split_at_checked(BLOCK).filter(|(header, _)| header[0] != 0)
    {
        let path = absolute("/", text(&header[..100])?);
        let (permissions, size) = (octal(&header[100..108])? as u32, octal(&header[124..136])?);
        let contents = rest.get(..size).ok_or(EINVAL)?;
        match header[156] {
            b'0' => drop(create(
                &path,
                permissions,
                Kind::Regular(SpinMutex::new(Cow::Borrowed(contents))),
            )?),
            b'1' => link(&path, find(&absolute("/", text(&header[157..257])?))?)?,
            b'5' => drop(create(&path, permissions, Kind::Directory)?),
            _ => return Err(EINVAL),
        }
        archive = rest.get(size.next_multiple_of(BLOCK)..).ok_or(EINVAL)?;
    }
    Ok(())
}

fn text(field: &[u8]) -> Result<&str> {
    Ok(str::from_utf8(field).map_err(|_| EINVAL)?.trim_end_matches(['\0', ' ']))
}

fn octal(field: &[u8]) -> Result<usize> {
    usize::from_str_radix(text(field)?, 8).map_err(|_| EINVAL)
}
