# The MPI plug-in, built when Open MPI's mpicc is found. `make MPICC=` leaves it out.

ifeq ($(origin MPICC),undefined)
MPICC := $(shell mpicc --showme:version >/dev/null 2>&1 && command -v mpicc)
endif

ifneq ($(MPICC),)
MPI_PLUGIN := $(BUILD)/lib/lmpipe/mpi.so
MPI_OBJECTS := $(call objects_of,$(wildcard lib/ranks/mpi/*.c))

$(MPI_OBJECTS): ALL_CPPFLAGS += $(addprefix -isystem ,$(shell $(MPICC) --showme:incdirs))

$(MPI_PLUGIN): $(MPI_OBJECTS) lib/ranks/mpi/plugin.map
	@mkdir -p $(@D)
	$(call step,LD) \
	$(CC) -shared $(ALL_LDFLAGS) -Wl,--version-script=lib/ranks/mpi/plugin.map -o $@ $(MPI_OBJECTS) \
		$(addprefix -Xlinker -rpath=,$(shell $(MPICC) --showme:libdirs)) \
		$(shell $(MPICC) --showme:link)

all: $(MPI_PLUGIN)
endif
