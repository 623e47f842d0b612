package wlac;

import java.awt.Component;
import java.util.List;
import org.omegat.core.Core;
import org.omegat.gui.glossary.GlossaryEntry;
import org.omegat.gui.preferences.BasePreferencesController;
import org.omegat.gui.preferences.PreferencesControllers;

/** The calls that differ between versions of OmegaT, for 4.1 and later. */
final class VersionAdapter {
    private VersionAdapter() {}

    static List<GlossaryEntry> getDisplayedTerms() {
        return Core.getGlossary().getDisplayedEntries();
    }

    /** Adds Options > Preferences > Plugins > wlac. */
    static void addSettingsPage(Settings settings, ServerConnection server) {
        PreferencesControllers.addSupplier(() -> new SettingsPage(new SettingsPanel(settings, server)));
    }

    private static final class SettingsPage extends BasePreferencesController {
        private final SettingsPanel panel;

        SettingsPage(SettingsPanel panel) {
            this.panel = panel;
        }

        @Override
        public String toString() {
            return "wlac";
        }

        @Override
        public Component getGui() {
            return panel;
        }

        @Override
        protected void initFromPrefs() {
            panel.showSavedValues();
        }

        @Override
        public void restoreDefaults() {
            panel.showDefaultValues();
        }

        @Override
        public boolean validate() {
            return panel.validateValues();
        }

        @Override
        public void persist() {
            panel.saveValues();
        }
    }
}
