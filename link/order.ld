/* Keeps together the code that a program runs if it only allocates. The kernel maps code 64 KiB at a time, so scattered
 * among the collector and the leak checker it would make most of the library resident in every process. */
SECTIONS {
  .text.allocator : {
    *(.text*6hunkgc4heap* .text*hunkgc..heap..* .text*6hunkgc6malloc* .text*6hunkgc4base* .text*6hunkgc9lifecycle*)
    *(.text*6hunkgc7runtime[0-9]lock* .text*6hunkgc7runtime[0-9]options* .text*6hunkgc7runtime[0-9]metadata*)
    *(.text*6hunkgc7runtime[0-9]thread* .text*6hunkgc7runtime[0-9]fork* .text*6hunkgc2os[0-9]kernel*)
    *(.text*6hunkgc2os[0-9]libc* .text*6hunkgc2os[0-9]cpp* .text*6hunkgc2os[0-9]elf* .text.hunkgc_*)
    *(.text.*alloc .text.free .text.*memalign .text._Zn* .text._Zd* .text.*rust_*alloc*)
    *(.text*5leaks12load_options* .text*6ending7prepare* .text*ARGV_INIT_ARRAY* .text)
    *(.text*4core6option* .text*core..iter..adapters..flatten* .text*9once_cell4race* .text*5alloc7raw_vec*)
  }
}
INSERT BEFORE .text;
