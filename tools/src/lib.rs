//! A compiler back end for Qualcomm's Hexagon DSP.
