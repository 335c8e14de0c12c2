# `make rpm` builds this; so does rpmbuild -tb on the tarball of `make dist`.
Name:           anytest
Version:        0.1.0
Release:        1%{?dist}
Summary:        Tester for the NICs and switches of a RoCEv2 network
# anytest-analyze holds a copy of dygraphs, which is under the MIT licence.
License:        BSD-3-Clause AND MIT
Source0:        %{name}-%{version}.tar.gz
ExclusiveArch:  x86_64

BuildRequires:  gcc >= 10
BuildRequires:  make
BuildRequires:  pkgconf-pkg-config
BuildRequires:  dpdk-devel >= 22.11
BuildRequires:  rdma-core-devel
BuildRequires:  liburing-devel
BuildRequires:  hdf5-devel
BuildRequires:  libconfig-devel
BuildRequires:  isa-l-devel
BuildRequires:  jansson-devel
BuildRequires:  libarchive-devel
BuildRequires:  libpcap-devel
BuildRequires:  ncurses-devel
BuildRequires:  cminpack-devel
BuildRequires:  glib2-devel
BuildRequires:  libmnl-devel
BuildRequires:  libcurl-devel
BuildRequires:  zlib-devel
# DPDK loads its drivers at run time, so no program's header names them.
Requires:       dpdk%{?_isa} >= 22.11
Recommends:     openssh-clients
Recommends:     rsync
Recommends:     tar
Provides:       bundled(js-dygraphs)

# The report's page is embedded with .incbin in top-level assembly, which link-time optimization
# may separate from its users.
%global _lto_cflags %{nil}
# The lab's init runs in the guest, which brings its own busybox.
%global __requires_exclude_from /lab-guest/init$
%global __brp_mangle_shebangs_exclude_from /lab-guest/init$

%description
Anytest surrounds a sender NIC, a receiver NIC or a switch with DPDK endpoints,
injects exact stimuli, records every packet, and names the guilty role and its
trigger.

Installing it starts no service, and changes no setting of the host or a NIC.

%prep
%setup -q

%build
%make_build all CFLAGS="%{optflags}" LDFLAGS="%{?build_ldflags}" WERROR=

%install
make install DESTDIR=%{buildroot} PREFIX=%{_prefix}
rm %{buildroot}%{_datadir}/anytest/installed-files

%check
%{buildroot}%{_bindir}/anytest run np/cnp-line-rate --dry-run

%files
%license LICENSE analyzer/report/dygraphs-licence.txt
%{_bindir}/anytest*
%{_prefix}/lib/anytest/
%{_datadir}/anytest/
%{_datadir}/bash-completion/completions/anytest
%doc %{_datadir}/doc/anytest/
%{_mandir}/man1/anytest*.1*

%changelog
* Fri Dec 25 2026 The Anytest authors <anytest@packages.invalid> - 0.1.0-1
- First package.
