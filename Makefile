# One output folder per variant: make BUILD=build-asan SANITIZE=address,undefined
BUILD ?= build
VERSION := 0.1.0
PYTHON ?= /usr/bin/python3
BIN = $(BUILD)/bin
# scripts/setup fetches it into build-dygraphs where the distribution has no package of it.
DYGRAPHS ?= $(firstword $(wildcard build-dygraphs) /usr/share/javascript/dygraphs)

# A sanitized build takes less time at -O1, and its reports need only line numbers.
CFLAGS ?= $(if $(SANITIZE),-O1 -g1,-O2 -g)
WERROR ?= -Werror
WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes $(WERROR)
# GCC 10 and 11 misjudge a compound literal in a designated initializer, and ?: between constants.
ifneq ($(filter 10 11,$(shell echo __GNUC__ | $(CC) -E -P - 2>/dev/null)),)
WARNINGS += -Wno-missing-field-initializers -Wno-conversion -Wno-sign-conversion
endif
ifdef SANITIZE
override CFLAGS += -fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer
endif

# Libraries' headers are system headers, so that our warnings judge our code alone.
pkg_cflags = $(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(1) 2>/dev/null))
pkg_libs = $(shell pkg-config --libs $(1) 2>/dev/null)
# Some distributions ship HDF5 in the default folders and with no pkg-config file.
HDF5_PKG := $(shell pkg-config --exists hdf5 2>/dev/null && echo hdf5)
BASE_PKGS := libconfig jansson libisal $(HDF5_PKG) libpcap cminpack zlib ncursesw glib-2.0 libmnl
BASE_CFLAGS := -std=gnu11 -D_GNU_SOURCE -I. -DANYTEST_VERSION='"$(VERSION)"' \
	-DDYGRAPHS_DIR='"$(DYGRAPHS)"' $(call pkg_cflags,$(BASE_PKGS))
# Each trial starts the analyzer, and the shared libarchive would load libxml2 and ICU with it.
has_library = $(filter /%,$(shell $(CC) -print-file-name=$(1)))
ARCHIVE_LIBS := $(if $(and $(call has_library,libarchive.a),$(call has_library,libzstd.so)), \
	-l:libarchive.a -lzstd -llzma -llz4 -lbz2,-larchive)
# Debian's shared libhdf5 would likewise load libcurl and thirty libraries more.
# A sanitized build keeps it, since the leak checker knows that library's own leaks by its name.
HDF5_FOLDERS := $(if $(SANITIZE),,$(filter -L%,$(call pkg_libs,$(HDF5_PKG))))
HDF5_STATIC := $(wildcard $(patsubst -L%,%/libhdf5.a,$(HDF5_FOLDERS)))
HDF5_LIBS := $(if $(HDF5_STATIC),$(HDF5_STATIC) \
	$(shell sed -n 's/.*Extra libraries://p' $(HDF5_STATIC:.a=.settings)),-lhdf5)
BASE_LIBS := -Wl,--as-needed $(ARCHIVE_LIBS) $(filter-out -lhdf5,$(call pkg_libs,$(BASE_PKGS)))
BASE_LIBS += $(HDF5_LIBS) -lm -pthread
# A package must carry the licences of these.
STATIC_LIBRARIES := $(notdir $(HDF5_STATIC)) $(patsubst -l:%,%,$(filter -l:%,$(ARCHIVE_LIBS)))
# rte_cycles.h comes first so that its NS_PER_S, an int, never replaces ours.
DPDK_CFLAGS := -DALLOW_EXPERIMENTAL_API $(call pkg_cflags,libdpdk) -include rte_cycles.h
# DPDK's -march would also tune for its oldest CPU, and move each 32-byte vector in halves.
DPDK_CFLAGS += -mtune=generic
DPDK_LIBS := $(call pkg_libs,libdpdk liburing libibverbs) -lrte_net_ring
DPDK_LIBS += -Wl,--undefined=pcap_open_live # see rx-sink/pcap_ring.c
VERBS_LIBS := $(call pkg_libs,libibverbs)
CURL_LIBS := $(call pkg_libs,libcurl)

sources = $(filter-out %/main.c,$(wildcard $(addsuffix /*.c,$(1))))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
archives = $(patsubst %,$(BUILD)/lib/lib%.a,$(1))

folders = $(sort $(shell find $(1) -type d))
DIRS_common := $(filter-out common/shm,$(call folders,common))
DIRS_shm := common/shm
DIRS_probe := primary/probe
DIRS_fleet := primary/fleet
DIRS_query := primary/query
DIRS_primary := $(filter-out primary/model% primary/orchestrator% primary/solo $(DIRS_probe) \
	$(DIRS_fleet) $(DIRS_query),$(call folders,primary))
DIRS_model := $(call folders,primary/model)
DIRS_tx := $(filter-out tx-engine/verbs%,$(call folders,tx-engine))
DIRS_verbs := $(call folders,tx-engine/verbs)
DIRS_rx := rx-sink
DIRS_logger := logger
DIRS_analyzer := $(call folders,analyzer)
DIRS_orchestrator := $(call folders,primary/orchestrator)
DPDK_PARTS := primary model tx verbs rx logger shm
PARTS := orchestrator probe fleet analyzer $(DPDK_PARTS) common

# Only these folders see DPDK's headers: the rest must build where it is absent.
DPDK_DIRS := $(foreach part,$(DPDK_PARTS),$(DIRS_$(part))) primary/solo tests/unit tests/tools
flags_for = $(BASE_CFLAGS) $(if $(filter $(patsubst %/,%,$(dir $(1))),$(DPDK_DIRS)),$(DPDK_CFLAGS))

# The loops that every packet passes through. Packing their scalars into vectors only slows them.
$(call objects,$(addprefix tx-engine/,burst.c interleave.c send.c streams.c replies.c emit.c timed_cnps.c) \
	$(addprefix rx-sink/,arrival.c burst.c delivery.c rx.c sink.c) common/plan/tamper.c common/trace/checksum.c \
	$(addprefix analyzer/,source/merge.c trust/totals.c measures/np/cnp.c measures/traffic/packets.c \
	measures/traffic/throughput.c)): \
	override CFLAGS += -O3 -fno-tree-slp-vectorize
$(call objects,$(addprefix analyzer/source/capture/,reader_usual.c lookalikes.c take.c) \
	analyzer/measures/connections/frames.c): \
	override CFLAGS += -fno-tree-slp-vectorize
# rx calls its fast path only where the CPU has these.
$(call objects,rx-sink/burst.c): \
	override CFLAGS += $(if $(filter x86_64-%,$(shell $(CC) -dumpmachine)),-mavx2 -mbmi2 -mmovbe)

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	@echo "  CC  $<"
	@$(CC) $(call flags_for,$<) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

# The report's page is embedded with .incbin, which -MMD does not see.
$(BUILD)/obj/analyzer/report/html.o: $(filter-out %.c %.h,$(wildcard analyzer/report/*)) \
	$(wildcard $(DYGRAPHS)/dygraph.min.js $(DYGRAPHS)/dygraph.min.css)

# Hosts tell builds apart by a digest of the sources, which is the same on every system.
OUR_SOURCES := $(sort $(wildcard $(foreach part,$(PARTS),$(DIRS_$(part):=/*.[ch]))))
$(BUILD)/obj/primary/orchestrator/system/build.o: $(OUR_SOURCES)
$(BUILD)/obj/primary/orchestrator/system/build.o: BASE_CFLAGS += \
	-DANYTEST_SOURCES='"$(shell cat $(OUR_SOURCES) | sha256sum | cut -c 1-12)"'

define part_rule
$(call archives,$(1)): $(call objects,$(call sources,$(DIRS_$(1))))
	@mkdir -p $$(@D)
	@rm -f $$@ && $(AR) qcs $$@ $$^
endef
$(foreach part,$(PARTS),$(eval $(call part_rule,$(part))))

define link
@mkdir -p $(@D)
@echo "  LD  $@"
@$(CC) $(CFLAGS) $(LDFLAGS) $^ $(BASE_LIBS) $(1) -o $@
endef

# program NAME, folder of its main.c, the only parts that it may link, extra libraries
define program
PROGRAMS += $(BIN)/$(1)
$(BIN)/$(1): $(call objects,$(2)/main.c) $(call archives,$(3) common)
	$$(call link,$$($(4)))
endef
$(eval $(call program,anytest,primary/orchestrator,orchestrator))
$(eval $(call program,anytest-analyze,analyzer/cli,analyzer))
$(eval $(call program,anytest-probe,primary/probe,probe,VERBS_LIBS))
$(eval $(call program,anytest-fleet,primary/fleet,fleet))
$(eval $(call program,anytest-query,primary/query,,CURL_LIBS))
$(eval $(call program,anytest-primary,primary,primary model shm,DPDK_LIBS))
$(eval $(call program,anytest-tx,tx-engine,tx shm,DPDK_LIBS))
$(eval $(call program,anytest-verbs,tx-engine/verbs,verbs shm,DPDK_LIBS))
$(eval $(call program,anytest-rx,rx-sink,rx shm,DPDK_LIBS))
$(eval $(call program,anytest-logger,logger,logger shm,DPDK_LIBS))
$(eval $(call program,anytest-solo,primary/solo,$(DPDK_PARTS),DPDK_LIBS))

# Preloaded into a user's program, so it links only the C library and never a sanitizer's. It must
# be optimized: see dlsym() in symbols.c.
TRACE_LIBRARY := $(BUILD)/lib/anytest/libanytest-trace.so
$(TRACE_LIBRARY): $(wildcard logger/preload/* common/trace/call_*.h) common/trace/record.h
	@mkdir -p $(@D)
	@echo "  LD  $@"
	@$(CC) -std=gnu11 -D_GNU_SOURCE -I. $(call pkg_cflags,libibverbs) $(WARNINGS) $(CPPFLAGS) \
		$(filter-out -fsanitize%,$(CFLAGS) $(LDFLAGS)) -O2 -fPIC -fvisibility=hidden -shared \
		$(filter %.c,$^) -Wl,--version-script=logger/preload/exports.map,-Bsymbolic,-z,nodelete \
		-Wl,--as-needed -ldl -pthread -o $@

# A test named PART_*.c links that part; any other links the common library alone.
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*_test.c))
TEST_TOOLS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/tools/*.c))
part_of = $(filter $(firstword $(subst _, ,$(notdir $(1)))),$(PARTS))
parts_for = $(call part_of,$(1)) $(if $(filter primary,$(call part_of,$(1))),model) \
	$(if $(filter $(call part_of,$(1)),$(DPDK_PARTS)),shm) common
.SECONDEXPANSION:
$(BUILD)/tests/%: $(BUILD)/obj/tests/%.o $$(call archives,$$(call parts_for,$$*))
	$(call link,$(DPDK_LIBS) -lcmocka)

# Preloaded into the programs, in place of a NIC's driver. A sanitizer's library would have to be too.
MOCK_NIC := $(BUILD)/tests/mock_nic.so
$(MOCK_NIC): $(wildcard tests/mocks/*)
	@mkdir -p $(@D)
	@echo "  LD  $@"
	@$(CC) $(BASE_CFLAGS) $(DPDK_CFLAGS) $(WARNINGS) -O1 -g -fPIC -shared $(filter %.c,$^) \
		-Wl,--as-needed $(call pkg_libs,libdpdk) -ldl -o $@

# The same for anytest-probe, in place of libibverbs.
MOCK_VERBS := $(BUILD)/tests/mock_verbs.so
$(MOCK_VERBS): tests/mocks/verbs/mock_verbs.c
	@mkdir -p $(@D)
	@echo "  LD  $@"
	@$(CC) $(BASE_CFLAGS) $(WARNINGS) -O1 -g -fPIC -shared $< -o $@

# A libibverbs that does nothing, and an application to trace on it.
TRACING_MOCKS := $(addprefix $(BUILD)/tests/tracing/,libibverbs.so.1 application)
$(TRACING_MOCKS): $(wildcard tests/mocks/tracing/*)
	@mkdir -p $(@D)
	@echo "  LD  $@"
	@$(CC) -std=gnu11 -D_GNU_SOURCE $(call pkg_cflags,libibverbs) $(WARNINGS) -O2 -g -fPIC \
		$(if $(filter %.1,$@),$(STAND_IN_FLAGS),tests/mocks/tracing/application.c) -ldl -pthread -o $@
STAND_IN_FLAGS := -shared tests/mocks/tracing/stand_in.c \
	-Wl,--version-script=tests/mocks/tracing/stand_in.map

# libFuzzer needs clang, and so a build of its own. Corpora and crashes stay in that folder.
FUZZ_BUILD ?= build-fuzz
FUZZ_SECONDS ?= 30
FUZZERS ?= $(patsubst %.c,$(FUZZ_BUILD)/%,$(wildcard tests/fuzz/*_fuzz.c))
.PHONY: fuzz fuzzers
fuzzers:
	@scripts/setup build sanitizers
	@$(MAKE) $(SUBMAKE_FLAGS) BUILD=$(FUZZ_BUILD) CC=clang WERROR= LDFLAGS=-fsanitize=fuzzer \
		SANITIZE=fuzzer-no-link,address,undefined $(FUZZERS)
fuzz: fuzzers
	@PYTHONPATH=tests/e2e $(PYTHON) tests/fuzz/seeds.py $(FUZZ_BUILD)/tests/fuzz
	@for fuzzer in $(FUZZERS); do $$fuzzer $$fuzzer.corpus -verbosity=0 \
		-print_final_stats=1 -max_total_time=$(FUZZ_SECONDS) -artifact_prefix=$$fuzzer. || exit; done

.PHONY: all clean print-flags
all: $(PROGRAMS) $(TRACE_LIBRARY)
print-flags:
	@printf '%s\n' $(BASE_CFLAGS) $(DPDK_CFLAGS)
clean:
	rm -rf $(BUILD)

# These build in a sub-make, because pkg-config is asked before setup has installed anything.
SUBMAKE_FLAGS = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))
SOURCE_DIRS := common primary tx-engine rx-sink logger analyzer tests
C_FILES = $(shell find $(SOURCE_DIRS) -name '*.[ch]')
SHELL_FILES = $(shell grep -rlE '^.!.*(bash|sh)$$' scripts .ci) $(wildcard scripts/*/*.bash)

.PHONY: demo test test-sanitized accuracy accuracy-lab faults capture-faults causes scan-faults cluster kills bench check lint test-programs unit-tests
# The diagnosis must end in a finding, which is exit status 1.
DEMO_DIAGNOSIS = $(BUILD)/bin/anytest diagnose --testbed cases/slow-receiver-400g --symptom slow
demo:
	@scripts/setup build hugepages
	@$(MAKE) $(SUBMAKE_FLAGS) all
	$(BUILD)/bin/anytest run np/cnp-line-rate
	@echo
	@echo "$(DEMO_DIAGNOSIS)"
	@$(DEMO_DIAGNOSIS); test $$? = 1
# The lab runs on the wall clock, so it has the machine to itself.
test:
	@scripts/setup build lab tests hugepages
	@$(MAKE) $(SUBMAKE_FLAGS) test-programs unit-tests
	@scripts/lab build >/dev/null
	BUILD=$(BUILD) $(PYTHON) -m pytest -q -ra -n 2 --dist loadfile tests/e2e --ignore-glob='*/test_lab*'
	BUILD=$(BUILD) $(PYTHON) -m pytest -q -ra tests/e2e/test_lab*.py
# Figures and races on the wall clock, which only an idle machine gives.
accuracy-lab:
	@scripts/setup build lab tests hugepages
	@$(MAKE) $(SUBMAKE_FLAGS) all
	BUILD=$(BUILD) $(PYTHON) -m pytest -q -ra tests/e2e/lab_*.py
accuracy faults causes scan-faults capture-faults:
	@scripts/setup build tests hugepages
	@$(MAKE) $(SUBMAKE_FLAGS) all
	BUILD=$(BUILD) $(PYTHON) tests/e2e/$(subst -,_,$(subst accuracy,blind,$@)).py
cluster:
	@scripts/setup build lab tests slurm hugepages
	@$(MAKE) $(SUBMAKE_FLAGS) all
	BUILD=$(BUILD) $(PYTHON) -m pytest -q -ra -s tests/e2e/cluster_timed.py tests/e2e/cluster_scan.py
kills:
	@scripts/setup build tests hugepages
	@$(MAKE) $(SUBMAKE_FLAGS) test-programs
	BUILD=$(BUILD) $(PYTHON) tests/e2e/kills.py
# Under the sanitizers the lab's guest is too slow to answer a tester in time.
test-sanitized:
	@scripts/setup build lab tests hugepages
	@$(MAKE) $(SUBMAKE_FLAGS) BUILD=$(BUILD)-asan SANITIZE=address,undefined test-programs
	BUILD=$(BUILD)-asan $(PYTHON) -m pytest -q -ra -n 2 --dist loadfile tests/e2e \
		--ignore-glob='*/test_lab*' -k 'not on_the_lab'
	BUILD=$(BUILD)-asan $(PYTHON) -m pytest -q -ra tests/e2e/lab_stop.py
# Its output is the table alone. What comes before that is shown only if it fails.
bench:
	@out=$$({ scripts/setup build tests hugepages && $(MAKE) $(SUBMAKE_FLAGS) test-programs; } 2>&1) \
		|| { printf '%s\n' "$$out" >&2; exit 1; }
	@BUILD=$(BUILD) PYTHONPATH=tests/e2e $(PYTHON) tests/bench/bench.py $(ROWS)
check:
	@scripts/setup build lint
	@$(MAKE) $(SUBMAKE_FLAGS) lint
	@$(MAKE) $(SUBMAKE_FLAGS) BUILD=$(BUILD)-asan SANITIZE=address,undefined all unit-tests
lint:
	@echo "  clang-format, layers, shellcheck, flake8, clang-tidy"
	@clang-format --dry-run --Werror $(C_FILES)
	@scripts/check-layers
	@shellcheck $(SHELL_FILES)
	@$(PYTHON) -m flake8 tests
	@printf '%s\n' $(filter %.c,$(C_FILES)) | MAKEFLAGS= xargs -n 4 -P $(shell nproc) scripts/tidy
test-programs: $(PROGRAMS) $(TRACE_LIBRARY) $(TRACING_MOCKS) $(TEST_TOOLS) $(MOCK_NIC) $(MOCK_VERBS)
unit-tests: $(UNIT_TESTS)
	@printf '%s\n' $^ | xargs -P 2 -I {} sh -c 'out=$$({} 2>&1); s=$$?; printf "%s\n" {} "$$out"; exit $$s'

include scripts/packaging/rules.mk
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
