"""For Spack 1.0 and later. It builds the git checkout that this file lies in."""

from pathlib import Path

from spack.package import conflicts, depends_on, requires, variant, version
from spack_repo.builtin.build_systems.cmake import CMakePackage


class Shmbroker(CMakePackage):
    """Zero-copy messaging between processes through shared memory."""

    git = Path(__file__).resolve().parents[6].as_uri()

    version("main", branch="main")

    variant("programs", default=True, description="Build the daemon and the commands")
    variant("ofi", default=False, description="Build the plugin of that transport")

    requires("platform=linux")
    conflicts("%gcc@:10")
    conflicts("%clang@:15")

    depends_on("cxx", type="build")
    depends_on("cmake@3.21:", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("nlohmann-json@3.9:", type="build")
    depends_on("libzmq@4.3:")
    depends_on("cli11@2.3:", type="build", when="+programs")
    depends_on("spdlog@1.8:", when="+programs")
    depends_on("libdeflate", when="+programs")
    depends_on("libfabric@1.9: fabrics=tcp", when="+ofi")

    def cmake_args(self) -> list:
        return [
            self.define("BUILD_TESTING", False),
            self.define("SHMBROKER_EXAMPLES", False),
            self.define_from_variant("SHMBROKER_PROGRAMS", "programs"),
            self.define("SHMBROKER_NANOMSG", False),  # Spack has no nng
            self.define_from_variant("SHMBROKER_OFI", "ofi"),
        ]
