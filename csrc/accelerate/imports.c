#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "accelerate/imports.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/platform.h"

// A library as it lies in memory.
typedef struct {
  void *handle;
  const struct link_map *map;
  uintptr_t end;                       // Of its memory, which starts at map->l_addr.
  uintptr_t sealed_begin, sealed_end;  // The pages that the loader made read-only once it had filled them.
} Image;

static uintptr_t page_of(uintptr_t address) {
  return address & -(uintptr_t)getpagesize();
}

static int read_segments(struct dl_phdr_info *info, size_t bytes, void *context) {
  (void)bytes;
  Image *library = context;
  if (info->dlpi_addr != library->map->l_addr) return 0;
  for (const Elf64_Phdr *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum; segment++) {
    const uintptr_t begin = info->dlpi_addr + segment->p_vaddr, end = begin + segment->p_memsz;
    library->end = MAXIMUM(library->end, end);
    if (segment->p_type == PT_GNU_RELRO)
      library->sealed_begin = page_of(begin), library->sealed_end = page_of(end);
  }
  return 1;
}

static uintptr_t dynamic_value(const Image *library, int tag) {
  for (const Elf64_Dyn *entry = library->map->l_ld; entry->d_tag != DT_NULL; entry++)
    if (entry->d_tag == tag) return entry->d_un.d_val;
  return 0;
}

// Some loaders make these addresses absolute, and some leave them as offsets.
static const void *dynamic_table(const Image *library, int tag) {
  const uintptr_t value = dynamic_value(library, tag), base = library->map->l_addr;
  return (const void *)(value < base ? base + value : value);
}

// A slot that is bound lazily points back into the library, until its first call.
static void *target_of(const Image *library, void *const *slot, const char *name) {
  if ((uintptr_t)*slot < library->map->l_addr || (uintptr_t)*slot >= library->end) return *slot;
  void *global = dlsym(RTLD_DEFAULT, name);
  return global ? global : dlsym(library->handle, name);
}

static Status write_slot(const Image *library, void **slot, void *target) {
  const uintptr_t page = page_of((uintptr_t)slot);
  const bool is_sealed = page >= library->sealed_begin && page < library->sealed_end;
  if (is_sealed && mprotect((void *)page, 1, PROT_READ | PROT_WRITE) != 0)
    return fail(STATUS_VALUE_ERROR, "its table of imports cannot be written: %s", strerror(errno));
  __atomic_store_n(slot, target, __ATOMIC_RELEASE);
  if (is_sealed) (void)mprotect((void *)page, 1, PROT_READ);  // It works as well if it stays open.
  return STATUS_OK;
}

static Status redirect_table(const Image *library, int tag, int size_tag, Redirection redirect,
                             void *context) {
  const Elf64_Sym *symbols = dynamic_table(library, DT_SYMTAB);
  const char *names = dynamic_table(library, DT_STRTAB);
  const Elf64_Rela *table = dynamic_table(library, tag);
  for (size_t i = 0; i < dynamic_value(library, size_tag) / sizeof *table; i++) {
    const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(table[i].r_info)];
    if (!symbol->st_name || symbol->st_shndx != SHN_UNDEF || table[i].r_addend) continue;
    void **slot = (void **)(library->map->l_addr + table[i].r_offset);
    const char *name = names + symbol->st_name;
    void *target = redirect(context, name, target_of(library, slot, name));
    if (target) TRY(write_slot(library, slot, target));
  }
  return STATUS_OK;
}

Status imports_redirect(const char *path, Redirection redirect, void *context) {
  Image library = {.handle = dlopen(path, RTLD_LAZY | RTLD_NOLOAD)};
  if (!library.handle) return fail(STATUS_VALUE_ERROR, "%s is not a loaded library", path);
  Status status = STATUS_OK;
  if (dlinfo(library.handle, RTLD_DI_LINKMAP, (void *)&library.map) != 0 ||
      !dl_iterate_phdr(read_segments, &library))
    status = fail(STATUS_VALUE_ERROR, "the loader does not describe %s", path);
  if (status == STATUS_OK) status = redirect_table(&library, DT_JMPREL, DT_PLTRELSZ, redirect, context);
  if (status == STATUS_OK) status = redirect_table(&library, DT_RELA, DT_RELASZ, redirect, context);
  dlclose(library.handle);
  return status;
}
