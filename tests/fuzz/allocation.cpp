// A small machine: large allocations fail as they would there, where ASan's own operator new would end the process.
#include <cstdlib>
#include <new>

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): ASan's name
extern "C" const char* __asan_default_options() {
  return "allocator_may_return_null=1:max_allocation_size_mb=64:alloc_dealloc_mismatch=0:quarantine_size_mb=64";
}

void* operator new(std::size_t bytes) {
  void* memory = std::malloc(bytes == 0 ? 1 : bytes);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }
