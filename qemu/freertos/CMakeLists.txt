# The Cortex-M build as a user's project has it, for the test of `cargo xtask dist`'s archive.
cmake_minimum_required(VERSION 3.17)

set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_C_COMPILER arm-none-eabi-gcc)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
project(firmware C)
add_compile_options(-mcpu=cortex-m3 -O2 -ffreestanding)

add_library(freertos_config INTERFACE)
target_include_directories(freertos_config INTERFACE . libc)
set(FREERTOS_PORT GCC_ARM_CM3 CACHE STRING "")
set(FREERTOS_HEAP 4 CACHE STRING "")
add_subdirectory(${FREERTOS_KERNEL} kernel)

add_executable(firmware counted_work.c main.c traffic.c uart.c libc/string.c mps2/board.c mps2/profiler.c)
target_compile_options(firmware PRIVATE -Wall -Wextra -Werror)
target_link_options(firmware PRIVATE -mcpu=cortex-m3 -nostdlib -T ${CMAKE_SOURCE_DIR}/mps2/link.ld)
target_link_libraries(firmware freertos_kernel freertos_config)

if(TRACED)
    target_sources(firmware PRIVATE blocking.c late.c mps2/clock_check.c)
    find_package(kernel_prof REQUIRED PATHS ${KERNEL_PROF_KIT})
    kernel_prof_freertos(firmware TRACE)
    return()
endif()

find_package(kernel_prof REQUIRED PATHS ${KERNEL_PROF_KIT})
kernel_prof_freertos(firmware)
