//! A process's mappings, as `maps` and `smaps` in `/proc` list them.

use super::arch::user_end;
use std::ops::Range;

pub type Span = Range<u64>;

/// That of a system page.
pub fn page_size() -> u64 {
    // SAFETY: it only gives a number.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Mapping {
    pub span: Span,
    /// As `mmap` takes it.
    pub protection: i32,
    pub is_shared: bool,
    pub offset: u64,
    /// 0 for private anonymous memory, and for the kernel's own pages.
    pub inode: u64,
    pub name: String,
    /// The `VmFlags` of `smaps`.
    flags: String,
    pub usage: Usage,
}

/// Bytes of a whole mapping, as `smaps` counts them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub resident: u64,
    pub proportional: u64,
    pub anonymous: u64,
    pub huge: u64,
    pub swapped: u64,
}

impl Usage {
    /// Takes a line such as `Rss: 4 kB`.
    fn read(&mut self, line: &str) -> Option<()> {
        let (key, size) = line.strip_suffix(" kB")?.split_once(':')?;
        let field = match key {
            "Rss" => &mut self.resident,
            "Pss" => &mut self.proportional,
            "Anonymous" => &mut self.anonymous,
            "AnonHugePages" => &mut self.huge,
            "Swap" => &mut self.swapped,
            _ => return None,
        };
        *field = size.trim().parse::<u64>().ok()? << 10;
        Some(())
    }
}

/// The mappings in the text of either file, in address order.
pub fn parse(text: &[u8]) -> Vec<Mapping> {
    let mut mappings: Vec<Mapping> = Vec::new();
    for line in String::from_utf8_lossy(text).lines() {
        match (line.strip_prefix("VmFlags:"), mappings.last_mut()) {
            (Some(flags), Some(last)) => last.flags = flags.into(),
            (_, last) => {
                if last.and_then(|last| last.usage.read(line)).is_none() {
                    mappings.extend(Mapping::parse(line));
                }
            }
        }
    }
    mappings.retain(|mapping| mapping.name != "[vsyscall]");
    mappings
}

impl Mapping {
    fn parse(line: &str) -> Option<Self> {
        let mut fields = line.splitn(6, ' ');
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let (start, end) = fields.next()?.split_once('-')?;
        let (span, rights) = (hex(start)?..hex(end)?, fields.next()?);
        let bits = [('r', libc::PROT_READ), ('w', libc::PROT_WRITE), ('x', libc::PROT_EXEC)];
        Some(Self {
            span,
            protection: bits.iter().filter(|(letter, _)| rights.contains(*letter)).map(|(_, bit)| bit).sum(),
            is_shared: rights.ends_with('s'),
            offset: hex(fields.next()?)?,
            inode: fields.nth(1)?.parse().ok()?,
            name: fields.next().unwrap_or_default().trim_start().into(),
            flags: String::new(),
            usage: Usage::default(),
        })
    }

    pub fn allows(&self, access: i32) -> bool {
        self.protection & access != 0
    }

    /// Not so for a device.
    pub fn is_of_a_file(&self) -> bool {
        self.name.starts_with('/') && (!self.name.starts_with("/dev/") || self.name.starts_with("/dev/shm/"))
    }

    pub fn has_flag(&self, flags: &[&str]) -> bool {
        self.flags.split(' ').any(|flag| flags.contains(&flag))
    }

    /// The part that lies in `span`, if any does.
    pub fn within(&self, span: &Span) -> Option<Self> {
        let span = self.span.start.max(span.start)..self.span.end.min(span.end);
        (!span.is_empty()).then(|| Self { offset: self.offset + (span.start - self.span.start), span, ..self.clone() })
    }
}

/// The middle of the widest gap between `spans`, where neither a stack nor a heap is about to grow.
pub fn vacancy<'a>(spans: impl Iterator<Item = &'a Span>) -> u64 {
    let mut spans: Vec<Span> = spans.filter(|span| span.start < user_end()).cloned().collect();
    spans.sort_by_key(|span| span.start);
    let (mut from, mut widest) = (0, 0..0);
    for span in spans.into_iter().chain(std::iter::once(user_end()..user_end())) {
        if span.start.saturating_sub(from) > widest.end - widest.start {
            widest = from..span.start;
        }
        from = from.max(span.end);
    }
    widest.start.midpoint(widest.end).next_multiple_of(page_size())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_keep_their_blanks_and_flags_go_to_their_own_mapping() {
        let text = b"1000-3000 r-xp 00002000 fe:00 77     /a b (deleted)\nRss: 4 kB\nVmFlags: rd ex \n\
                     5000-6000 rw-s 00000000 00:00 0 \nVmFlags: rd wr dc \n";
        let [code, data] = &parse(text)[..] else { panic!("two mappings") };
        assert_eq!((code.name.as_str(), code.inode, code.is_shared), ("/a b (deleted)", 77, false));
        assert_eq!((data.name.as_str(), data.protection, data.is_shared), ("", 3, true));
        assert!(data.has_flag(&["wf", "dc"]) && !code.has_flag(&["wf", "dc"]));
        assert_eq!(code.within(&(0x2000..0x9000)).map(|part| (part.span, part.offset)), Some((0x2000..0x3000, 0x3000)));
    }

    #[test]
    fn a_vacancy_is_outside_spans_that_overlap() {
        let (middle, page) = (user_end().next_power_of_two() / 2, page_size());
        let spans = [0..middle, page..2 * page, middle + 2 * page..user_end()];
        assert_eq!(vacancy(spans.iter()), middle + page);
    }
}
