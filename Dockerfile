# The CI image: gcrun, pytest, glslang, lavapipe, GLES and the validation layer. It needs no
# network at run time. See docs/docker.md.
#
#   docker build -t gcrun .
#   docker run --rm -v "$PWD:/project" gcrun pytest

# Debian 12, Ubuntu 24.04, or anything newer that has apt.
ARG BASE=debian:trixie-slim

FROM ${BASE} AS system
# Mesa's Vulkan drivers to keep: lvp is lavapipe; radeon, intel and nouveau are for GPUs.
ARG VULKAN_DRIVERS=lvp
# Mesa comes from Debian's backports, so that a current lavapipe shares its LLVM with GLES.
# libxext6 is for NVIDIA's Vulkan driver, which the container toolkit mounts without it.
RUN . /etc/os-release \
 && sources=/etc/apt/sources.list.d/debian.sources \
 && if [ -f $sources ]; then sed -i "s/ $VERSION_CODENAME-updates/& $VERSION_CODENAME-backports/" $sources; fi \
 && printf 'Package: src:mesa src:libdrm\nPin: release n=*-backports\nPin-Priority: 500\n' >/etc/apt/preferences.d/mesa \
 && { printf 'path-exclude %s\n' '/usr/lib/*/libvulkan_*.so' '/usr/share/vulkan/icd.d/*'; \
      for name in $VULKAN_DRIVERS; do \
        printf 'path-include %s\n' "/usr/lib/*/libvulkan_$name.so" "/usr/share/vulkan/icd.d/${name}_icd*"; \
      done; } >/etc/dpkg/dpkg.cfg.d/vulkan-drivers \
 && apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
      ca-certificates python3 mesa-vulkan-drivers libegl1 libgles2 libegl-mesa0 libgl1-mesa-dri libxext6 \
 && apt-get clean \
 && rm -rf /var/lib/apt/lists/* /etc/dpkg/dpkg.cfg.d/vulkan-drivers
ENV PATH=/opt/gcrun/venv/bin:${PATH} \
    GCRUN_CACHE_DIR=/opt/gcrun/cache

FROM system AS build
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
      g++ make python3-dev python3-venv
COPY . /source
# Any user may add shaders to the cache, so that `docker run --user` works; only root may change
# the tools. The driver's caches are left out, since they suit only the CPU that made them.
RUN python3 -m venv /opt/gcrun/venv \
 && pip install --no-cache-dir /source pytest pytest-xdist \
 && gcrun setup --validation \
 && gcrun validate --device vulkan \
 && gcrun validate --device gles \
 && gcrun validate --check --filter '^add/type=f32:shape0=11x3:' \
 && gcrun bench \
 && rm -rf "$GCRUN_CACHE_DIR/pipelines" \
 && chmod -R a+rwX "$GCRUN_CACHE_DIR/shaders" \
 && chmod 1777 "$GCRUN_CACHE_DIR"
# The downloader is large, and has nothing left to fetch. NumPy's own tests are of no use here.
RUN pip uninstall --yes py-rattler \
 && find /opt/gcrun/venv/lib/*/site-packages/numpy -name tests -prune -exec rm -r {} +

FROM system
COPY --from=build /opt/gcrun /opt/gcrun
RUN useradd --create-home --non-unique --uid 1000 gcrun \
 && install -d -o gcrun /project
ENV GCRUN_OFFLINE=1 \
    MESA_SHADER_CACHE_DIR=/opt/gcrun/cache/mesa \
    NVIDIA_DRIVER_CAPABILITIES=compute,graphics,utility
USER 1000
WORKDIR /project
CMD ["gcrun", "devices"]
