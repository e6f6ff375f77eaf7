cmake_minimum_required(VERSION 3.21)
project(gcrun LANGUAGES CXX)

# For builds without a network. Each also reads the environment variable of its name.
set(GCRUN_KOMPUTE_SOURCE "$ENV{GCRUN_KOMPUTE_SOURCE}" CACHE PATH "Kompute 0.9.0: its sdist or folder")
set(GCRUN_VULKAN_INCLUDE "$ENV{GCRUN_VULKAN_INCLUDE}" CACHE PATH "The folder that holds vulkan/vulkan.hpp")
set(GCRUN_FMT_INCLUDE "$ENV{GCRUN_FMT_INCLUDE}" CACHE PATH "The folder that holds fmt/format.h")
set(GCRUN_VMA_INCLUDE "$ENV{GCRUN_VMA_INCLUDE}" CACHE PATH "The folder that holds vk_mem_alloc.h")

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

function(get_sources)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -B "${PROJECT_SOURCE_DIR}/native/sources.py" ${ARGN}
    COMMAND_ERROR_IS_FATAL ANY)
endfunction()

set(kompute "${PROJECT_BINARY_DIR}/kompute")
get_sources(kompute "${kompute}" ${GCRUN_KOMPUTE_SOURCE})

set(vulkan_include "${GCRUN_VULKAN_INCLUDE}")
if(NOT vulkan_include)
  # 1.4 is the first to describe the cooperative matrices that GEMM uses.
  find_path(system_vulkan vulkan/vulkan.hpp)
  if(system_vulkan)
    file(STRINGS "${system_vulkan}/vulkan/vulkan_core.h" recent REGEX "^#define VK_VERSION_1_4 ")
    if(recent)
      set(vulkan_include "${system_vulkan}")
    endif()
  endif()
endif()
set(fmt_include "${GCRUN_FMT_INCLUDE}")
if(NOT fmt_include)
  find_path(system_fmt fmt/format.h)
  set(fmt_include "${system_fmt}")
endif()
set(vma_include "${GCRUN_VMA_INCLUDE}")
if(NOT vma_include)
  find_path(system_vma vk_mem_alloc.h HINTS "${vulkan_include}" PATH_SUFFIXES vma)
  set(vma_include "${system_vma}")
endif()
if(NOT vulkan_include OR NOT fmt_include OR NOT vma_include)
  get_sources(headers "${PROJECT_BINARY_DIR}/include")
  foreach(folder vulkan_include fmt_include)
    if(NOT ${folder})
      set(${folder} "${PROJECT_BINARY_DIR}/include")
    endif()
  endforeach()
  if(NOT vma_include)
    set(vma_include "${PROJECT_BINARY_DIR}/include/vma")
  endif()
endif()

nanobind_add_module(_native
  native/module.cpp native/instance.cpp native/context.cpp native/memory.cpp native/resources.cpp
  native/images.cpp native/commands.cpp native/stream.cpp
  "${kompute}/src/Algorithm.cpp" "${kompute}/src/Sequence.cpp" "${kompute}/src/Tensor.cpp")
# One translation unit parses vulkan.hpp once instead of ten times.
set_target_properties(_native PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_features(_native PRIVATE cxx_std_17)
target_include_directories(_native SYSTEM PRIVATE
  "${kompute}/src/include" "${vulkan_include}" "${fmt_include}" "${vma_include}")
# The Vulkan loader is opened at run time, so the module does not link to it.
target_compile_definitions(_native PRIVATE
  FMT_HEADER_ONLY VK_NO_PROTOTYPES VULKAN_HPP_DISPATCH_LOADER_DYNAMIC=1
  VULKAN_HPP_NO_NODISCARD_WARNINGS KOMPUTE_OPT_LOG_LEVEL_DISABLED=1
  VMA_VULKAN_VERSION=1001000 VMA_STATIC_VULKAN_FUNCTIONS=0 VMA_DYNAMIC_VULKAN_FUNCTIONS=1
  VMA_STATS_STRING_ENABLED=0)
target_link_libraries(_native PRIVATE ${CMAKE_DL_LIBS})

install(TARGETS _native LIBRARY DESTINATION gcrun/backends/vulkan)
if(NOT SKBUILD_STATE STREQUAL "editable")
  install(DIRECTORY shaders datasets DESTINATION gcrun)
  install(FILES "${kompute}/LICENSE" DESTINATION "${SKBUILD_METADATA_DIR}/licenses" RENAME LICENSE.kompute)
endif()
