// Internal. A large file is copied only if a run changes it.
//
// np.memmap and sqlite open a file for writing unless told otherwise, though most who use them only
// read. Such a run gets the real file, open for reading alone, and its processes get a further
// filter that stops their writes. One that would reach the file makes the run void. Later runs copy
// that file when they first open it.
#pragma once

#include <rankcheck/harness/containment/file_use.h>

namespace rankcheck::harness {

// For a call of openat that asks to read and write an existing file, and does not empty it. False
// if the call is untouched, and the file is to be copied now.
bool open_without_copy(FileUse& use, Tracee& thread, Seat& seat);

// For a thread that is about to get SIGSEGV at this address.
void hear_of_bad_write(const Tracee& thread, Seat& seat, uint64_t address);

}  // namespace rankcheck::harness
