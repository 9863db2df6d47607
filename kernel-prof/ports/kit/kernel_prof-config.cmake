# find_package(kernel_prof) gives two functions. Call one after the target has its compiler flags.
#
#   kernel_prof_link(TARGET [TRIPLE name] [UNWIND_TABLE])
#       Links the library. UNWIND_TABLE fills in the table after each link.
#   kernel_prof_freertos(TARGET [TRIPLE name] [TRACE])
#       The same with a table, and the FreeRTOS port. TRACE adds switches, waits, mutexes and spans.
#
# TRIPLE is a folder of lib/. Without it, the target's -m flags choose.

cmake_minimum_required(VERSION 3.17...3.25)

function(_kernel_prof_choose_triple target kit result)
    separate_arguments(flags NATIVE_COMMAND "${CMAKE_C_FLAGS}")
    get_target_property(options ${target} COMPILE_OPTIONS)
    list(FILTER options INCLUDE REGEX "^-(m|ffreestanding)")
    execute_process(
        COMMAND "${CMAKE_C_COMPILER}" ${flags} ${options} -E -P "${kit}/lib/triple.h"
        OUTPUT_VARIABLE triple ERROR_VARIABLE complaint RESULT_VARIABLE status)
    if(NOT status EQUAL 0)
        message(FATAL_ERROR "${complaint}Pass TRIPLE, with one of the folders in ${kit}/lib.")
    endif()
    string(STRIP "${triple}" triple)
    set(${result} "${triple}" PARENT_SCOPE)
endfunction()

function(kernel_prof_link target)
    cmake_parse_arguments(PARSE_ARGV 1 given UNWIND_TABLE TRIPLE "")
    set(kit "${CMAKE_CURRENT_FUNCTION_LIST_DIR}")
    if(NOT given_TRIPLE)
        _kernel_prof_choose_triple(${target} "${kit}" given_TRIPLE)
    endif()
    set(library "${kit}/lib/${given_TRIPLE}/libkernel_prof.a")
    if(NOT EXISTS "${library}")
        message(FATAL_ERROR "${kit}/lib has no library for ${given_TRIPLE}.")
    endif()
    target_include_directories(${target} PRIVATE "${kit}/include")
    target_compile_options(${target} PRIVATE -g)
    # As a property, since a target may use only one of target_link_libraries' two forms.
    set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES "${library}")
    if(given_UNWIND_TABLE)
        find_program(KERNEL_PROF_PROGRAM prof HINTS "${kit}/bin" NO_CMAKE_FIND_ROOT_PATH)
        add_custom_command(TARGET ${target} POST_BUILD VERBATIM
            COMMAND "${KERNEL_PROF_PROGRAM}" unwind-table "$<TARGET_FILE:${target}>")
    endif()
endfunction()

function(kernel_prof_freertos target)
    set(kit "${CMAKE_CURRENT_FUNCTION_LIST_DIR}")
    set(port "${kit}/ports/freertos")
    cmake_parse_arguments(PARSE_ARGV 1 given TRACE "" "")
    kernel_prof_link(${target} UNWIND_TABLE ${given_UNPARSED_ARGUMENTS})
    set(definitions "$<$<BOOL:${given_TRACE}>:KERNEL_PROF_TRACE=1>")
    target_compile_definitions(${target} PRIVATE "${definitions}")
    target_sources(${target} PRIVATE "${port}/kernel_prof_freertos.c")
    target_include_directories(${target} PRIVATE "${port}")
    target_link_options(${target} PRIVATE "${port}/kernel_prof_code.ld")
    # FreeRTOS's own CMake files build the kernel apart, and it reads FreeRTOSConfig.h too.
    if(TARGET freertos_config)
        target_include_directories(freertos_config INTERFACE "${kit}/include" "${port}")
        target_compile_options(freertos_config INTERFACE -g)
        target_compile_definitions(freertos_config INTERFACE "${definitions}")
    endif()
endfunction()
