# With the C library of Enterprise Linux 8, the package runs there and on 9.
c_stdlib: [sysroot]
c_stdlib_version: ["2.28"]
cxx_compiler: [gxx]
cxx_compiler_version: ["14"]
