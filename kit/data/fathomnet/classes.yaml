# Model-written: no taxonomist has checked this table, and the organisers have not published theirs.
#
# Each class lists WoRMS taxa. A concept takes the class of its deepest ancestor that is listed.
# `none` carves exceptions out of a listed taxon. To change the table, copy it and give the copy
# to `kit views --table`.
amphipod: [Amphipoda]
anemone: [Actiniaria]
barnacle: [Cirripedia]
benthic worm: [Annelida, Echiura, Sipuncula]
bivalve: [Bivalvia]
black coral: [Antipatharia]
bony fish: [Actinopteri, Actinopterygii, Teleostei]
brittle star: [Ophiuroidea]
calycophoran siphonophore: [Calycophorae]
chiton: [Polyplacophora]
crab: [Brachyura, Lithodidae]
feather star: [Crinoidea]
hydroid: [Aglaopheniidae, Corymorphidae, Plumulariidae, Sertulariidae, Tubulariidae]
isopod: [Isopoda]
jelly: [Aequorea, Cubozoa, Earleria, Limnomedusae, Mitrocoma, Narcomedusae, Scyphozoa,
        Trachymedusae]
larvacean: [Appendicularia]
octopus: [Octopoda]
physonect siphonophore: [Physonectae]
pyrosome: [Pyrosomatida, Pyrosomatidae]
sea cucumber: [Holothuroidea]
sea fan: [Acanthogorgia, Chrysogorgiidae, Corallium, Gorgoniidae, Isididae, Keratoisididae,
          Paragorgia, Paragorgiidae, Paramuriceidae, Plexauridae, Primnoidae, Swiftia]
sea pen: [Pennatulacea, Pennatuloidea]
sea slug: [Aplysiida, Nudibranchia, Pleurobranchida, Sacoglossa]
sea snail: [Caenogastropoda, Patellogastropoda, Vetigastropoda]
sea squirt: [Ascidiacea]
sea star: [Asteroidea]
shrimp: [Caridea, Dendrobranchiata, Stenopodidea]
soft coral: [Alcyoniidae, Anthomastus, Bathyalcyon, Clavularia, Gersemia, Heteropolypus,
             Nephtheidae]
sponge: [Porifera]
squat lobster: [Chirostyloidea, Galatheoidea]
stony coral: [Scleractinia]
urchin: [Echinoidea]
none:
  - Alciopidae  # swimming worms
  - Alciopini
  - Flota
  - Poeobius
  - Swima
  - Tomopteridae
  - Gorgonocephalidae  # basket stars
  - Porcellanidae  # porcelain crabs
  - Pterotracheoidea  # swimming snails
  - Rhizocephala  # parasitic barnacles
