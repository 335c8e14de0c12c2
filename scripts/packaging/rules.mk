# Installing and packaging: see docs/reference/install.md. The scripts take these from the
# environment, so that no shell interprets a path.
PREFIX ?= /usr/local
export PREFIX DESTDIR EXTRA_LIBS STATIC_LIBRARIES
PACKAGING := scripts/packaging
package = @VERSION=$(VERSION) BUILD=$(BUILD) DYGRAPHS=$(DYGRAPHS) $(PACKAGING)/$(1)
ANALYZER_PROGRAMS = $(BIN)/anytest $(BIN)/anytest-analyze $(BIN)/anytest-query

# setup's part $(1), unless the libraries $(2) are there already: they may not be the system's.
provide = @{ pkg-config --exists $(2) && test -f $(DYGRAPHS)/dygraph.min.js; } \
	2>/dev/null || scripts/setup $(1)

.PHONY: analyzer analyzer-programs stocked install install-analyzer uninstall deb dist rpm bundle
analyzer:
	$(call provide,analyzer,$(BASE_PKGS) libcurl)
	@$(MAKE) $(SUBMAKE_FLAGS) analyzer-programs
analyzer-programs: $(ANALYZER_PROGRAMS)
	@:
stocked:
	$(call provide,build,$(BASE_PKGS) libcurl libdpdk liburing libibverbs)
	@$(MAKE) $(SUBMAKE_FLAGS) -s all

.PHONY: reference
reference: $(BIN)/anytest $(BIN)/anytest-analyze
	@for page in commands configuration findings; do \
		$(PACKAGING)/reference-page $< $$page >docs/reference/$$page.md || exit; done

install: stocked
	$(call package,install) $(PROGRAMS)
install-analyzer: analyzer
	$(call package,install) $(ANALYZER_PROGRAMS)
uninstall:
	$(call package,install) --remove
deb: stocked
	$(call package,deb) $(PROGRAMS)
dist:
	$(call provide,analyzer,$(BASE_PKGS) libcurl)
	@$(MAKE) $(SUBMAKE_FLAGS) source-archive
.PHONY: source-archive
source-archive:
	$(call package,dist)
rpm: dist
	rpmbuild -tb $(RPMFLAGS) --define '_topdir $(abspath $(BUILD))/rpmbuild' \
		--define '_rpmdir $(abspath $(BUILD))/dist' $(BUILD)/dist/anytest-$(VERSION).tar.gz

# The bundle's programs are the same objects, linked again.
bundle: stocked
	@$(MAKE) $(SUBMAKE_FLAGS) -s SEMI_STATIC=1 BIN=$(BUILD)/semi-static all
	$(call package,bundle) $(patsubst $(BIN)/%,$(BUILD)/semi-static/%,$(PROGRAMS))

ifdef SEMI_STATIC
# Nothing refers to a driver: it registers itself. Every stage must hold the same ones, and the
# same libraries that register shared state.
BUNDLED_DRIVERS := bus_auxiliary bus_pci bus_vdev mempool_ring common_mlx5 \
	net_mlx5 net_ring net_null net_pcap
BUNDLED_CORE := eal ethdev hash mbuf mempool ring
static_dpdk := $(filter -l:librte_%.a,$(shell pkg-config --static --libs libdpdk))
whole_dpdk := $(patsubst %,-l:librte_%.a,$(BUNDLED_DRIVERS) $(BUNDLED_CORE))
$(if $(filter-out $(static_dpdk),$(whole_dpdk)),$(error a bundle needs DPDK's static libraries, \
	and these are missing: $(patsubst -l:%,%,$(filter-out $(static_dpdk),$(whole_dpdk)))))
# pkg-config --static would add rdma-core's providers, which must be the host's own.
dpdk_needs := $(filter -lnuma -lbsd -lfdt -larchive -lmtcr_ul -latomic -ldl, \
	$(shell pkg-config --static --libs libdpdk)) -lmlx5 -libverbs -lpcap -ljansson -lm
DPDK_LIBS := $(filter -L%,$(shell pkg-config --static --libs libdpdk)) \
	-Wl,--whole-archive $(whole_dpdk) -Wl,--no-whole-archive \
	-Wl,--start-group $(filter-out $(whole_dpdk),$(static_dpdk)) -Wl,--end-group \
	$(filter-out -lrte_%,$(DPDK_LIBS)) $(dpdk_needs)
# An RPATH, unlike a RUNPATH, also serves the libraries' own needs.
override LDFLAGS += -Wl,--disable-new-dtags,-rpath,'$$ORIGIN/../lib/extra:$$ORIGIN/../lib'
ifeq ($(shell uname -m),x86_64)
$(BIN)/anytest-analyze: $(call objects,$(PACKAGING)/old_glibc.c)
$(BIN)/anytest-analyze: override LDFLAGS += -Wl,--wrap=hypot
endif
endif
