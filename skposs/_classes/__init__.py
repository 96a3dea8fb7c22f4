"""The mixture with labels: starts, the choice by held-out labels, and sets of possible classes."""
